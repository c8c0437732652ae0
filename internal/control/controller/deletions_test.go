package controller_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/cellactor/cellactor/client"
	"github.com/cellactor/cellactor/commands"
	"github.com/cellactor/cellactor/events"
	"github.com/cellactor/cellactor/internal/control/config"
	"github.com/cellactor/cellactor/internal/control/controller"
	"github.com/cellactor/cellactor/internal/dev/testbed"
	"github.com/cellactor/cellactor/internal/engine/entity"
	"github.com/cellactor/cellactor/internal/engine/reactor"
)

func (r *rig) down() commands.Remaining {
	remaining, err := r.controller.Down(r.Context(), reactor.Origin{By: "test"})
	testbed.Must(r, err)
	return remaining
}

const batchCells = 3

func withFewCells(o *setup) { o.Config.Limits.MaxCells = batchCells }

// queueBatch leaves batchCells pods running, and the rest waiting.
func (r *rig) queueBatch(size int) (pods []commands.Get) {
	var manifests []string
	for i := range size {
		name := fmt.Sprint("job-", 1000+i)
		pods = append(pods, commands.Get{Name: name})
		manifests = append(manifests, manifest("labels: {batch: '7'}, name: "+name, "Always", "serve"))
		if len(manifests) == 500 || i == size-1 {
			r.accept(commands.CreatePod, strings.Join(manifests, "---\n"))
			manifests = nil
		}
	}
	testbed.Eventually(r, "the cells are taken", func() bool { return len(r.podsWhere("status.phase=Running")) == batchCells })
	return pods
}

func (r *rig) podsWhere(fields string) (names []string) {
	pods, err := r.client.Pods(r.Context(), client.Selection{FieldSelector: fields})
	testbed.Must(r, err)
	for _, pod := range pods {
		names = append(names, pod.Name)
	}
	return names
}

func (r *rig) requireBatchEndsUnstarted() {
	r.Helper()
	testbed.Eventually(r, "nothing is left", func() bool { return len(r.podsWhere(""))+len(r.nodes()) == 0 })
	bought := 0
	for _, launch := range eventsOf[events.LaunchRequested](r, "") {
		bought += launch.Count
	}
	if started := len(eventsOf[events.StartAuthorized](r, "")); started != batchCells || bought != batchCells {
		r.Errorf("%d pods were started and %d cells bought, want %d of each", started, bought, batchCells)
	}
}

func TestDeletingASetStartsNoneOfIt(t *testing.T) {
	for name, c := range map[string]struct {
		size int
		set  commands.DeleteSet
	}{
		"selector":                  {60, commands.DeleteSet{LabelSelector: "batch=7"}},
		"all":                       {60, commands.DeleteSet{All: true, AllNamespaces: true}},
		"names":                     {size: 60},
		"names in several commands": {size: commands.MaxPodsPerSet + 10},
	} {
		t.Run(name, func(t *testing.T) {
			r := start(t, withFewCells)
			pods := r.queueBatch(c.size)
			if strings.HasPrefix(name, "names") {
				c.set.Pods = pods
			}
			reply, err := r.client.DeletePods(t.Context(), c.set, client.WriteOptions{})
			testbed.Must(t, err)
			if asked := len(eventsOf[events.DeletionRequested](r, "")); reply.Deleting.Pods != c.size || asked != c.size {
				t.Errorf("the reply counts %d pods and the log %d, want %d", reply.Deleting.Pods, asked, c.size)
			}
			for i, item := range reply.Items {
				if !item.OK || item.Name != c.set.Pods[i].Name {
					t.Fatalf("%s is answered with %+v", c.set.Pods[i].Name, item)
				}
			}
			r.requireBatchEndsUnstarted()
		})
	}
}

// stallWaitingPods is a fault: while it is set, only a pod that has a cell can record its deletion.
func stallWaitingPods(stalled *atomic.Bool) func(*setup) {
	return func(o *setup) {
		o.Intercept = func(next controller.Outside) controller.Outside {
			return func(ctx context.Context, request reactor.Request) (reactor.Result, error) {
				write, is := request.Message.(entity.Append)
				if is && stalled.Load() && strings.Contains(string(write.Entry.Data), "DeletionRequested") &&
					strings.Contains(string(write.Entry.Data), "PodDeleted") {
					return nil, errors.New("stalled by the test")
				}
				return next(ctx, request)
			}
		}
	}
}

func TestADeletionThatIsCutShortGoesOnAndStartsNothing(t *testing.T) {
	for subject, body := range map[string]string{commands.DeletePods: "labelSelector: batch=7", commands.Down: ""} {
		t.Run(subject, func(t *testing.T) {
			var stalled atomic.Bool
			r := start(t, withFewCells, stallWaitingPods(&stalled))
			r.queueBatch(20)
			stalled.Store(true)
			if reply := r.accept(subject, body); reply.Deleting != nil && reply.Deleting.Done {
				t.Error("the deletion is said to be done")
			}
			testbed.Eventually(t, "the cells are free", func() bool { return len(r.nodes()) == 0 })
			r.restart()
			if left := len(r.podsWhere("")); left != 20-batchCells {
				t.Fatalf("%d pods are left", left)
			}
			stalled.Store(false)
			r.requireBatchEndsUnstarted()

			testbed.Eventually(t, "a new pod is taken", func() bool { return r.send(commands.CreatePod, job("later")).OK })
			r.await(commands.Reply{Name: "later"}, commands.StageFinished)
		})
	}
}

func TestWarmPoolsReturnAfterADownThatWasCutShortAndAfterOneThatWasNot(t *testing.T) {
	var stalled atomic.Bool
	r := start(t, withFewCells, stallWaitingPods(&stalled), func(o *setup) { o.Config.WarmPools = []config.WarmPool{{Count: 1}} })
	isWarm := func() bool { return len(r.podsWhere("")) == 0 && len(r.nodes()) == 1 && !r.hasOpenDown() }
	r.queueBatch(5)
	stalled.Store(true)
	r.down()
	r.restart()
	r.refuse(commands.Unavailable, commands.CreatePod, job("early"))
	stalled.Store(false)
	testbed.Eventually(t, "the pool is warm", isWarm)

	testbed.Eventually(t, "nothing is left", func() bool { return r.down().None() })
	<-r.controller.Drained()
	if cells := r.controller.Cells(); cells > 0 {
		t.Errorf("%d cells are left", cells)
	}
	r.restart()
	testbed.Eventually(t, "the pool is warm", isWarm)
}

func (r *rig) hasOpenDown() bool {
	return len(eventsOf[events.DownBegun](r, "")) > len(eventsOf[events.DownFinished](r, ""))
}

func TestASetHasThePodsThatExistedAndARepeatNoOthers(t *testing.T) {
	r := start(t)
	inBatch := func(name string) string { return manifest("labels: {batch: '7'}, name: "+name, "Always", "serve") }
	r.accept(commands.CreatePod, service("other")+"---\n"+manifest("labels: {batch: '7'}, name: far, namespace: ci", "Always", "serve"))
	testbed.Must(t, r.conn.Publish(commands.CreatePod, []byte(inBatch("unanswered"))))
	length := func() int { return len(eventsOf[events.SetDeletionBegun](r, "")) }
	if dry := r.accept(commands.DeletePods, "labelSelector: batch=7", commands.HeaderDryRun, "true"); dry.Deleting.Pods != 1 || length() != 0 {
		t.Errorf("a dry run counts %d pods, and records %d deletions", dry.Deleting.Pods, length())
	}
	first := r.accept(commands.DeletePods, "labelSelector: batch=7", commands.HeaderMessageID, "1")
	r.accept(commands.CreatePod, inBatch("later"))
	r.restart()
	if again := r.accept(commands.DeletePods, "labelSelector: batch=7", commands.HeaderMessageID, "1"); again.Seq != first.Seq ||
		again.Deleting.Pods != 1 {
		t.Errorf("the first answer is %+v, and the second %+v", first, again)
	}
	testbed.Eventually(t, "only the set is gone", func() bool { return fmt.Sprint(r.podsWhere("")) == "[far later other]" })

	var codes []string
	for _, item := range r.accept(commands.DeletePods, "pods: [{name: other, uid: wrong}, {name: absent}, {name: far, namespace: ci}]").Items {
		if item.OK {
			codes = append(codes, item.Name)
		} else {
			codes = append(codes, string(item.Error.Code))
		}
	}
	if fmt.Sprint(codes) != "[Conflict NotFound far]" {
		t.Errorf("the items are %v", codes)
	}
	r.accept(commands.DeletePods, "pods: [{name: absent}]")
	testbed.Eventually(t, "only the named pod is gone", func() bool { return fmt.Sprint(r.podsWhere("")) == "[later other]" })
}

func TestABadOrForbiddenSetIsRefused(t *testing.T) {
	r := start(t)
	tooMany, err := json.Marshal(commands.DeleteSet{Pods: make([]commands.Get, commands.MaxPodsPerSet+1)})
	testbed.Must(t, err)
	r.refuse(commands.TooLarge, commands.DeletePods, string(tooMany))
	for _, body := range []string{
		"", "pods: []", "labelSelector: ' '", "labelSelector: 'a in'", "{all: true, labelSelector: a}",
		"{all: true, namespace: '*'}", "pods: [{name: '>'}]",
		"{all: true, gracePeriodSeconds: -1}", "{all: true, allNamespaces: true, namespace: a}", "{all: true, selector: a}",
	} {
		r.refuse(commands.Invalid, commands.DeletePods, body)
	}
	confined := r.as("confined", events.Operator, "own")
	for _, body := range []string{
		"{all: true, namespace: default}", "{all: true, allNamespaces: true}", "{namespace: own, pods: [{name: a}, {name: b, namespace: other}]}",
	} {
		confined.refuse(commands.Forbidden, commands.DeletePods, body)
	}
	r.as("viewer", events.Viewer).refuse(commands.Forbidden, commands.DeletePods, "all: true")
	if begun := eventsOf[events.SetDeletionBegun](r, ""); len(begun) > 0 {
		t.Errorf("the log has %+v", begun)
	}
	confined.accept(commands.DeletePods, "all: true")
	if begun := eventsOf[events.SetDeletionBegun](r, ""); len(begun) != 1 || begun[0].Namespace != "own" {
		t.Errorf("without a namespace, a confined user deletes %+v", begun)
	}
}
