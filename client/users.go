package client

import (
	"context"

	"github.com/cellactor/cellactor/commands"
	"github.com/cellactor/cellactor/events"
)

// AddUser lets the holder of a key log in.
func (c *Client) AddUser(ctx context.Context, user events.User) (commands.Reply, error) {
	return command(ctx, c, commands.AddUser, user, WriteOptions{})
}

// RemoveUser also closes the user's connections.
func (c *Client) RemoveUser(ctx context.Context, name string) (commands.Reply, error) {
	return command(ctx, c, commands.RemoveUser, commands.UserName{Name: name}, WriteOptions{})
}

// Users lists the users in order of name.
func (c *Client) Users(ctx context.Context) ([]events.User, error) {
	list, err := valueOf(request[commands.UserList](ctx, c, commands.ListUsers, nil, struct{}{}))
	return list.Items, err
}
