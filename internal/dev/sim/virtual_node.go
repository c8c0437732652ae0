package sim

import (
	"context"
	"errors"
	"maps"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/cellactor/cellactor/actors/pod"
	"github.com/cellactor/cellactor/commands"
	"github.com/cellactor/cellactor/events"
	"github.com/cellactor/cellactor/internal/api/protocol"
	"github.com/cellactor/cellactor/internal/engine/reactor"
	"github.com/cellactor/cellactor/internal/frontend/virtualkubelet/mirror"
)

// A virtualNode drives package mirror as package virtualkubelet does, and lets time pass between its reads.
type virtualNode struct {
	process
	// cache follows the cluster, in order and late. watchedUntil is when its last change arrives.
	cache        map[string]*corev1.Pod
	watchedUntil time.Time
	// looking has the names with a look under way, and whether each needs another. busy counts them, and the changes on their way.
	looking map[string]bool
	busy    int
}

func (k *kubernetes) startNode() {
	n := &virtualNode{process: process{world: k.world}, cache: maps.Clone(k.pods), looking: map[string]bool{}}
	k.node = n
	for _, name := range k.names {
		if k.pods[name] != nil || owner.Owns(k.oracle.pods.latest[events.PodKey(namespace, name)].State.Pod) {
			n.wake(name)
		}
	}
}

func (k *kubernetes) killNode(d time.Duration) {
	if !k.node.dead {
		k.node.dead = true
		k.after(d, k.startNode)
	}
}

// then goes on after a call, unless the node has died.
func (n *virtualNode) then(do func()) {
	delay := latency
	if n.strikes(slowKubeCall) {
		delay = n.between(latency, maxDelay)
	}
	n.after(delay, func() {
		if !n.dead && n.strikes(virtualNodeCrash) {
			n.kube.killNode(n.pause(time.Minute))
		}
		n.run(do)
	})
}

func (n *virtualNode) watch(name string, pod *corev1.Pod) {
	delay := max(latency, n.watchedUntil.Sub(n.now))
	if n.strikes(staleKubeCache) {
		delay = max(delay, n.between(latency, maxDelay))
	}
	n.busy++
	n.watchedUntil = n.now.Add(delay)
	n.after(delay, func() {
		n.busy--
		n.cache[name] = pod
		n.wake(name)
	})
}

func (n *virtualNode) hear(commit events.Commit) {
	created, _ := commit.Events[len(commit.Events)-1].(events.PodCreated)
	if n.cache[commit.Name] != nil || owner.Owns(created.Pod) {
		n.wake(commit.Name)
	}
}

func (n *virtualNode) wake(name string) {
	_, underWay := n.looking[name]
	n.looking[name] = underWay
	if !underWay {
		n.busy++
		n.then(func() { n.look(name) })
	}
}

func (n *virtualNode) finish(name string, ok bool) {
	if !ok {
		n.after(n.pause(5*time.Second), func() { n.run(func() { n.look(name) }) })
		return
	}
	again := n.looking[name]
	delete(n.looking, name)
	n.busy--
	if again {
		n.wake(name)
	}
}

func (n *virtualNode) look(name string) {
	n.looking[name] = false
	key, f := events.PodKey(namespace, name), mirror.Facts{Pod: n.cache[name], Delivered: true}
	n.inTurn(name,
		func() (ok bool) {
			f.Holder, ok = n.query(key, pod.State.Exists)
			return ok
		},
		func() bool {
			if owner.NeedsFreshRead(f) {
				f.Pod = n.kube.pods[name]
			}
			return true
		},
		func() (ok bool) {
			if f.Pod != nil && f.Holder != nil && f.Holder.UID == f.Pod.UID {
				f.Mirror = f.Holder
				return true
			}
			f.Mirror, ok = n.query(key, func(s pod.State) bool { return f.Pod != nil && s.UID() == string(f.Pod.UID) })
			return ok
		},
		func() bool {
			f.News, f.Restore, f.Now = n.commits(key, f.NewsAfter()), mirror.LastRestore(n.commits(events.ClusterKey, 0)), n.now
			step, err := owner.Decide(f)
			if err == nil {
				n.take(name, f, step)
			} else {
				n.reach(answerBehind)
			}
			return err == nil
		})
}

// inTurn stops at a read that fails, and has the name looked at again.
func (n *virtualNode) inTurn(name string, reads ...func() bool) {
	if len(n.controllers) == 0 || n.weather.outage || !reads[0]() {
		n.finish(name, false)
	} else if len(reads) > 1 {
		n.then(func() { n.inTurn(name, reads[1:]...) })
	}
}

// query is answered by any controller, from what it has folded.
func (n *virtualNode) query(key events.Key, found func(pod.State) bool) (*corev1.Pod, bool) {
	c := pick(n.world, n.controllers...)
	if fold := n.oracle.pods.bySeq[c.seen[key]]; found(fold.State) {
		return new(pod.Object(fold)), !c.frozen
	}
	return nil, !c.frozen
}

func (n *virtualNode) commits(key events.Key, after uint64) (commits []events.Commit) {
	records, _ := n.log.Load(context.Background(), key, after) // In memory it cannot fail.
	for _, record := range records {
		commits = append(commits, n.oracle.decode(record))
	}
	return commits
}

func (n *virtualNode) take(name string, f mirror.Facts, step mirror.Step) {
	if step.Recheck > 0 {
		n.after(step.Recheck, func() { n.run(func() { n.wake(name) }) })
	}
	switch {
	case step.Create != nil:
		n.oracle.mirrors[string(step.Create.UID)] = true
		n.ask(protocol.CreatePod{Pod: step.Create}, func(err error) {
			final := err == nil
			if refusal, refused := errors.AsType[*commands.Error](err); refused {
				step, final = mirror.Refused(f, refusal)
			}
			n.publish(name, f.Pod, step, final)
		})
	case step.Delete != nil:
		n.kube.requireUnwanted(*step.Delete)
		message := protocol.DeletePod{
			Key: events.PodKey(namespace, name), UID: step.Delete.UID, GracePeriodSeconds: step.Delete.GracePeriodSeconds,
		}
		n.ask(message, func(err error) { n.publish(name, f.Pod, step, err == nil) })
	case step.Update != nil:
		n.ask(protocol.UpdatePod{Pod: step.Update}, func(err error) { n.publish(name, f.Pod, step, err == nil) })
	default:
		n.publish(name, f.Pod, step, true)
	}
}

func (n *virtualNode) ask(message reactor.Message, answer func(error)) {
	answered := false
	reply := func(_ reactor.Result, err error) {
		if !answered {
			answered = true
			n.run(func() { answer(err) })
		}
	}
	n.after(userTimeout, func() { reply(nil, errTimeout) })
	n.toControllers(reactor.Request{
		Message: message, Origin: reactor.Origin{By: "user", Request: n.newID("request-")}, Deadline: n.now.Add(userTimeout), Reply: reply,
	})
}

func (n *virtualNode) publish(name string, read *corev1.Pod, step mirror.Step, ok bool) {
	n.then(func() {
		written := step.Status == nil || n.kube.writeStatus(read, *step.Status)
		if written && step.Remove {
			n.kube.remove(read)
		}
		n.finish(name, ok && written)
	})
}
