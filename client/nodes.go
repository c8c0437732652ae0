package client

import (
	"context"

	"github.com/cellactor/cellactor/commands"
)

// RegisterNode records a host that is expected to join, or replaces that record.
func (c *Client) RegisterNode(ctx context.Context, host commands.Host, options WriteOptions) (commands.Reply, error) {
	return command(ctx, c, commands.RegisterNode, host, options)
}

// LabelNode sets and removes a node's labels.
func (c *Client) LabelNode(ctx context.Context, change commands.Label, options WriteOptions) (commands.Reply, error) {
	return command(ctx, c, commands.LabelNode, change, options)
}

// TaintNode adds and removes a node's taints.
func (c *Client) TaintNode(ctx context.Context, change commands.Taint, options WriteOptions) (commands.Reply, error) {
	return command(ctx, c, commands.TaintNode, change, options)
}

// CordonNode keeps new workloads off a node.
func (c *Client) CordonNode(ctx context.Context, name string, options WriteOptions) (commands.Reply, error) {
	return command(ctx, c, commands.CordonNode, commands.Node{Name: name}, options)
}

// UncordonNode undoes CordonNode and DrainNode.
func (c *Client) UncordonNode(ctx context.Context, name string, options WriteOptions) (commands.Reply, error) {
	return command(ctx, c, commands.UncordonNode, commands.Node{Name: name}, options)
}

// DrainNode returns once the drain is in the log. It is over when the node has
// left commands.StageDraining.
func (c *Client) DrainNode(ctx context.Context, drain commands.Drain, options WriteOptions) (commands.Reply, error) {
	return command(ctx, c, commands.DrainNode, drain, options)
}

// DeleteNode ends a cell, or removes a host and cuts its agent off. Its pods get no grace.
func (c *Client) DeleteNode(ctx context.Context, name string) (commands.Reply, error) {
	return command(ctx, c, commands.DeleteNode, commands.Node{Name: name}, WriteOptions{})
}

// CreateToken makes a join token for one host, and gives it in the reply's Token.
func (c *Client) CreateToken(ctx context.Context, request commands.Token) (commands.Reply, error) {
	return command(ctx, c, commands.CreateToken, request, WriteOptions{})
}

// TopNodes measures the ready nodes, in order of name.
func (c *Client) TopNodes(ctx context.Context, selection Selection) ([]*commands.NodeMetrics, error) {
	selection.Namespace = ""
	return list[commands.NodeMetrics](ctx, c, commands.TopNodes, selection)
}
