package controller

import (
	"encoding/json"
	"reflect"
	"slices"

	"github.com/cellactor/cellactor/actors/daemonset"
	"github.com/cellactor/cellactor/actors/launch"
	"github.com/cellactor/cellactor/actors/node"
	"github.com/cellactor/cellactor/actors/pod"
	"github.com/cellactor/cellactor/actors/roster"
	"github.com/cellactor/cellactor/actors/values"
	"github.com/cellactor/cellactor/commands"
	"github.com/cellactor/cellactor/events"
	"github.com/cellactor/cellactor/internal/shell"
	"github.com/cellactor/cellactor/internal/view"
)

// An observer keeps the read model current, and publishes changes of state.
type observer struct{ *Controller }

func (o observer) Pod(fold *shell.Fold[pod.State]) {
	if fold.State.Pod == nil {
		o.store.Pods.Delete(fold.Key)
		return
	}
	before := o.store.Pods.Put(fold)
	o.waiting.Add(waits(fold.State) - waits(before.State))
	if recalled := before.Seq == 0 && !fold.State.Exists(); recalled || !o.running() {
		return
	}
	state := view.PodState(*fold)
	var old commands.PodState
	if before.State.Pod != nil {
		old = view.PodState(before)
		old.Seq, old.Time = state.Seq, state.Time
	}
	if o.metrics.PodChanged(before, *fold, old, state); reflect.DeepEqual(old, state) {
		return
	}
	publish(o.Controller, fold.Key, state)
	if old.Phase != state.Phase || old.Stage != state.Stage && !slices.Contains(passingStages, state.Stage) {
		o.Log.Info(fold.Key.String(), "phase", state.Phase, "stage", state.Stage, "reason", state.Reason, "node", state.Node)
	}
}

// passingStages are not worth a line of the controller's own log.
var passingStages = []commands.Stage{commands.StageDispatching, commands.StageStarting, commands.StageReleasing}

func waits(s pod.State) int64 {
	if s.Exists() && s.Stage() == commands.StageWaiting {
		return 1
	}
	return 0
}

func (o observer) Roster(fold *shell.Fold[roster.State]) {
	for _, user := range o.roster.Swap(&fold.State).Users {
		if now, _ := fold.State.WithKey(user.Key); now.Account != user.Account {
			o.bus.CutOff(user.Key)
		}
	}
}

func (o observer) Node(fold *shell.Fold[node.State]) {
	if !fold.State.Exists() || fold.Archived() {
		o.store.Nodes.Delete(fold.Key)
		return
	}
	before := o.store.Nodes.Put(fold)
	if recalled := before.Seq == 0 && fold.State.Terminated; recalled || !o.running() {
		return
	}
	o.cells.Follow(fold.State)
	if isCutOff(fold.State) {
		o.bus.CutOff(fold.State.Key)
	}
	// A removal and a new join may have come in one piece, from another controller.
	if key := before.State.Key; key != "" && key != fold.State.Key {
		o.bus.CutOff(key)
	}
	old, state := view.NodeState(before), view.NodeState(*fold)
	if old.Seq, old.Time = state.Seq, state.Time; old != state {
		publish(o.Controller, fold.Key, state)
	}
}

func (o observer) Launch(fold *shell.Fold[launch.State]) {
	if summary := fold.State.Summary(); summary.Trouble != "" && o.running() {
		o.troubledLaunch.Store(&summary)
		o.Log.Warn("a launch is in trouble", "launch", fold.Key.Name, "error", summary.Trouble)
	}
}

func (o observer) Values(fold *shell.Fold[values.State]) { o.store.Values.Put(fold) }

func (o observer) DaemonSet(fold *shell.Fold[daemonset.State]) { o.store.DaemonSets.Put(fold) }

func (o observer) Forget(key events.Key) {
	o.store.Pods.Delete(key)
	o.store.Nodes.Delete(key)
}

// running is false during the replay, when nothing is news.
func (o observer) running() bool {
	select {
	case <-o.resumed:
		return true
	default:
		return false
	}
}

func publish[T commands.PodState | commands.NodeState](c *Controller, key events.Key, state T) {
	if !c.active() {
		return
	}
	line, err := json.Marshal(state)
	if err == nil {
		err = c.conn.Publish(commands.StateSubject(key), line)
	}
	if err != nil && c.conn.IsConnected() {
		c.Log.Warn("a state message could not be sent", "entity", key.String(), "error", err)
	}
}
