package client

import (
	"context"
	"encoding/json"
	"iter"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/cellactor/cellactor/commands"
	"github.com/cellactor/cellactor/internal/kube/podspec"
)

// listAbove is the number of pods above which one listing is faster than a query for each pod.
const listAbove = 8

// Track yields the present state of each pod and then each change, until all the pods are deleted or have
// expired. It sends no query for a change, so it suits many pods. Each pod needs its namespace, name and UID.
func (c *Client) Track(ctx context.Context, pods ...commands.Get) iter.Seq2[commands.PodState, error] {
	return iterate(func(emit func(commands.PodState) error) error {
		if len(pods) == 0 {
			return nil
		}
		t := &tracker{client: c, emit: emit, states: map[string]commands.PodState{}, namespace: pods[0].Namespace}
		for _, pod := range pods {
			if pod.UID == "" {
				return commands.Refuse(commands.Invalid, "the pod %q cannot be tracked without its UID", pod.Name)
			}
			t.states[pod.UID] = commands.PodState{Namespace: pod.Namespace, Name: pod.Name, UID: pod.UID}
		}
		if slices.ContainsFunc(pods, func(pod commands.Get) bool { return pod.Namespace != t.namespace }) {
			t.namespace = ""
		}
		subject, resync := podStates(t.namespace, ""), resyncMany
		if len(pods) == 1 {
			subject, resync = podStates(t.namespace, pods[0].Name), resyncOne
		}
		return c.follow(ctx, subject, resync, t)
	})
}

type tracker struct {
	client    *Client
	namespace string
	emit      func(commands.PodState) error
	// states holds, by UID, the last state of each pod not yet deleted.
	states map[string]commands.PodState
}

func (t *tracker) sync(ctx context.Context) error {
	listed := map[string]*corev1.Pod{}
	if len(t.states) > listAbove {
		pods, err := t.client.Pods(ctx, Selection{Namespace: t.namespace})
		if err != nil {
			return err
		}
		for _, pod := range pods {
			listed[string(pod.UID)] = pod
		}
	}
	for uid, last := range t.states {
		state, err := t.current(ctx, last, listed[uid])
		if err == nil {
			err = t.advance(state)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (t *tracker) current(ctx context.Context, last commands.PodState, listed *corev1.Pod) (commands.PodState, error) {
	if listed != nil {
		return stateOf(listed), nil
	}
	pod, err := t.client.Pod(ctx, commands.Get{Namespace: last.Namespace, Name: last.Name, UID: last.UID})
	if commands.CodeOf(err) == commands.NotFound {
		last.Stage, last.Ready = commands.StageDeleted, false
		return last, nil
	}
	if err != nil {
		return last, err
	}
	return stateOf(pod), nil
}

func (t *tracker) hear(_ context.Context, message []byte) error {
	var state commands.PodState
	if err := json.Unmarshal(message, &state); err != nil {
		return err
	}
	return t.advance(state)
}

func (t *tracker) advance(state commands.PodState) error {
	last, tracked := t.states[state.UID]
	switch {
	case !tracked || last.Namespace != state.Namespace || last.Name != state.Name:
		return nil
	case state.Stage == commands.StageDeleted || state.Expired:
		delete(t.states, state.UID)
	case state.Seq > last.Seq:
		t.states[state.UID] = state
	default:
		return nil
	}
	if err := t.emit(state); err != nil || len(t.states) > 0 {
		return err
	}
	return errStop
}

// stateOf gives what a state message would say of the pod, but for the time.
func stateOf(pod *corev1.Pod) commands.PodState {
	state := commands.PodState{
		Namespace: pod.Namespace, Name: pod.Name, UID: string(pod.UID), Node: pod.Spec.NodeName, Seq: seqOf(pod), Expired: HasExpired(pod),
		Phase: pod.Status.Phase, Stage: PodStage(pod), Reason: pod.Status.Reason, Message: pod.Status.Message,
		Ready: podspec.IsReady(pod.Status), Ephemeral: commands.EphemeralStates(pod.Status),
	}
	for _, container := range podspec.Statuses(pod.Status) {
		state.Restarts += container.RestartCount
		if waiting := container.State.Waiting; waiting != nil && state.Reason == "" {
			state.Reason, state.Message = waiting.Reason, waiting.Message
		}
		if ended := container.State.Terminated; ended != nil {
			if state.ExitCodes == nil {
				state.ExitCodes, state.ExitReasons = map[string]int32{}, map[string]string{}
			}
			state.ExitCodes[container.Name], state.ExitReasons[container.Name] = ended.ExitCode, ended.Reason
		}
	}
	return state
}
