package vnode

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/tools/cache"

	"github.com/cellactor/cellactor/client"
	"github.com/cellactor/cellactor/events"
	"github.com/cellactor/cellactor/internal/backoff"
)

// A shift is the node's work on one log. All that it knows comes from the cluster
// and the controller, so starting another is the way out of any doubt.
type shift struct {
	Options
	*cluster
	controller *client.Client
	// podQueue has the names to look at.
	podQueue *queue[cache.ObjectName]
	supplies *supplies
}

var errRestored = errors.New("the log has been restored from a backup")

func attend(ctx context.Context, o Options, k *cluster, l *link) error {
	for {
		if c, err := l.client(); err == nil {
			s := &shift{Options: o, cluster: k, controller: c}
			if err := s.run(ctx); ctx.Err() == nil && !errors.Is(err, client.ErrNoController) {
				o.Log.Warn("starting afresh", "error", err)
			}
			backoff.Sleep(ctx, time.Second)
		}
		if !backoff.Sleep(ctx, 20*time.Millisecond) {
			return ctx.Err()
		}
	}
}

func (s *shift) run(ctx context.Context) error {
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	// What happens after this is heard, and what came before is in the listings.
	size, err := s.controller.LogSize(ctx)
	if err != nil {
		return err
	}
	s.podQueue = newQueue[cache.ObjectName](ctx, s.Log)
	s.supplies = newSupplies(ctx, s)
	if err := onChange(ctx, s.podChanges, s.podChanged); err != nil {
		return err
	}
	if err := onChange(ctx, s.serviceChanges, s.supplies.serviceChanged); err != nil {
		return err
	}
	if err := errors.Join(s.findTwins(ctx), s.supplies.findLeftovers(ctx)); err != nil {
		return err
	}
	// Every pod has claimed its supplies by now, so one without a user is unused.
	var workers sync.WaitGroup
	defer workers.Wait()
	defer stop()
	workers.Go(func() { s.podQueue.run(ctx, s.look) })
	workers.Go(func() { s.supplies.queue.run(ctx, s.supplies.deliver) })
	return s.follow(ctx, size.Last)
}

func (s *shift) podChanged(before, after *corev1.Pod) {
	if before != nil && (after == nil || after.UID != before.UID) {
		s.supplies.claim(before, nil)
	}
	if after != nil {
		s.supplies.claim(after, s.Owner.Supplies(after))
	}
	s.podQueue.Add(cache.MetaObjectToName(cmp.Or(after, before)))
}

// findTwins has the pods looked at that the cluster may no longer have.
func (s *shift) findTwins(ctx context.Context) error {
	pods, err := s.controller.Pods(ctx, client.Selection{})
	for _, pod := range pods {
		if s.Owner.Owns(pod) {
			s.podQueue.Add(cache.MetaObjectToName(pod))
		}
	}
	return err
}

func (s *shift) follow(ctx context.Context, end uint64) error {
	// The listings may lack what was committed a moment before them.
	const overlap = 1000
	for record, err := range s.controller.Records(ctx, client.LogOptions{After: end - min(end, overlap), Follow: true}) {
		if err != nil {
			return err
		}
		name := cache.NewObjectName(record.Key.Namespace, record.Key.Name)
		switch record.Key.Kind {
		case events.KindPod:
			if s.cached(name) != nil || holds(record, func(e events.PodCreated) bool { return s.Owner.Owns(e.Pod) }) {
				s.podQueue.Add(name)
			}
		case events.KindSecret, events.KindConfigMap:
			s.supplies.hear(record)
		case events.KindCluster:
			if record.Seq > end && holds[events.Restored](record, nil) {
				return errRestored
			}
		}
	}
	return ctx.Err()
}

// holds reports whether a commit has an event of a type, and one that is wanted unless that is nil.
func holds[E events.Event](record events.Record, wanted func(E) bool) bool {
	commit, _ := events.Decode(record.Seq, record.Data) // What this build cannot read is not its own.
	return slices.ContainsFunc(commit.Events, func(event events.Event) bool {
		e, is := event.(E)
		return is && (wanted == nil || wanted(e))
	})
}

func (k *cluster) cached(name cache.ObjectName) *corev1.Pod {
	pod, _ := k.pods.Pods(name.Namespace).Get(name.Name) // Its only error is NotFound.
	return pod
}
