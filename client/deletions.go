package client

import (
	"cmp"
	"context"
	"errors"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/cellactor/cellactor/commands"
	"github.com/cellactor/cellactor/events"
)

// DeletePods deletes a set of pods, and starts none of them. It returns once each is terminating
// or gone. The reply's Deleting counts them, and its Items answer set.Pods, in their order.
//
// More than commands.MaxPodsPerSet names take several commands. The pods that wait for a cell are then
// deleted first, so that none of them takes a cell that the deletion has freed.
func (c *Client) DeletePods(ctx context.Context, set commands.DeleteSet, options WriteOptions) (commands.Reply, error) {
	if len(set.Pods) <= commands.MaxPodsPerSet {
		return c.deleteSet(ctx, set, options)
	}
	order, err := c.waitingFirst(ctx, set)
	if err != nil {
		return commands.Reply{}, err
	}
	whole := commands.Reply{OK: true, Items: make([]commands.Reply, len(order)), Deleting: &commands.Deleting{Done: true}}
	for indexes := range slices.Chunk(order, commands.MaxPodsPerSet) {
		part := set
		part.Pods = nil
		for _, i := range indexes {
			part.Pods = append(part.Pods, set.Pods[i])
		}
		reply, err := c.deleteSet(ctx, part, options)
		if err != nil {
			return commands.Reply{}, err
		}
		for at, i := range indexes {
			whole.Items[i] = reply.Items[at]
		}
		whole.Seq = reply.Seq
		whole.Deleting.Pods += reply.Deleting.Pods
	}
	whole.Unchanged = whole.Deleting.Pods == 0
	return whole, nil
}

// deleteSet needs no pause between its repeats, since the controller holds each answer back.
func (c *Client) deleteSet(ctx context.Context, set commands.DeleteSet, options WriteOptions) (commands.Reply, error) {
	header := headerOf(options)
	for {
		reply, err := request[commands.Reply](ctx, c, commands.DeletePods, header, set)
		switch {
		case err != nil:
			return commands.Reply{}, err
		case reply.Deleting == nil || len(reply.Items) != len(set.Pods):
			return commands.Reply{}, errors.New("the controller did not say which pods it deletes")
		case reply.Deleting.Done:
			return *reply, nil
		}
	}
}

// waitingFirst orders the indexes of set.Pods: first the pods that wait for a cell, newest first, and then the rest.
func (c *Client) waitingFirst(ctx context.Context, set commands.DeleteSet) ([]int, error) {
	home, err := c.orHome(ctx, set.Namespace)
	if err != nil {
		return nil, err
	}
	keys, order := make([]events.Key, len(set.Pods)), make([]int, len(set.Pods))
	listed, waiting := map[string]bool{}, map[events.Key]*corev1.Pod{}
	for i, named := range set.Pods {
		namespace := cmp.Or(named.Namespace, home)
		keys[i], order[i] = events.PodKey(namespace, named.Name), i
		if listed[namespace] {
			continue
		}
		listed[namespace] = true
		pods, err := c.Pods(ctx, Selection{Namespace: namespace})
		if err != nil {
			return nil, err
		}
		for _, pod := range pods {
			if PodStage(pod) == commands.StageWaiting {
				waiting[events.PodKey(namespace, pod.Name)] = pod
			}
		}
	}
	since := func(i int) int64 {
		if pod := waiting[keys[i]]; pod != nil {
			return pod.CreationTimestamp.Unix()
		}
		return 0
	}
	slices.SortFunc(order, func(a, b int) int { return cmp.Or(cmp.Compare(since(b), since(a)), cmp.Compare(b, a)) })
	return order, nil
}
