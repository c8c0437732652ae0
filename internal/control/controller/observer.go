package controller

import (
	"encoding/json"
	"log/slog"
	"reflect"
	"slices"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/cellactor/cellactor/actors/cronjob"
	"github.com/cellactor/cellactor/actors/job"
	"github.com/cellactor/cellactor/actors/launch"
	"github.com/cellactor/cellactor/actors/node"
	"github.com/cellactor/cellactor/actors/pod"
	"github.com/cellactor/cellactor/actors/roster"
	"github.com/cellactor/cellactor/commands"
	"github.com/cellactor/cellactor/events"
	"github.com/cellactor/cellactor/internal/api/protocol"
	"github.com/cellactor/cellactor/internal/control/gateway"
	"github.com/cellactor/cellactor/internal/control/metrics"
	"github.com/cellactor/cellactor/internal/control/natsserver"
	"github.com/cellactor/cellactor/internal/control/readmodel"
	"github.com/cellactor/cellactor/internal/engine/entity"
)

// An observer publishes changes of state, and cuts off the keys that no longer count.
type observer struct {
	store   *readmodel.Store
	bus     *natsserver.Bus
	conn    *nats.Conn
	agents  *gateway.Cells
	metrics *metrics.Metrics
	active  func() bool
	resumed <-chan struct{}
	log     *slog.Logger

	roster atomic.Pointer[roster.State]
	// waiting counts the pods that have no cell.
	waiting tally
	// spokenFor counts those of them that belong to no Job, and the pods that the Jobs can have at once.
	spokenFor tally
	// troubledLaunch is the latest launch to have had any trouble.
	troubledLaunch atomic.Pointer[protocol.LaunchSummary]
}

// observe must come before the replay.
func (o *observer) observe() {
	o.store.Pods.Observe(o.pod)
	o.store.Jobs.Observe(o.job)
	cronjob.Kind.In(o.store.Tables).Observe(o.cronJob)
	o.store.Nodes.Observe(o.node)
	launch.Kind.In(o.store.Tables).Observe(o.launch)
	roster.Kind.In(o.store.Tables).Observe(o.users)
}

func (o *observer) pod(before, fold entity.Fold[pod.State]) {
	o.waiting.add(fold.Key.Namespace, waits(fold.State)-waits(before.State))
	o.spokenFor.add(fold.Key.Namespace, waitsAlone(fold.State)-waitsAlone(before.State))
	recalled := before.State.Pod == nil && !fold.State.Exists()
	if fold.State.Pod == nil || recalled || !o.running() {
		return
	}
	state := pod.StateMessage(fold)
	var old commands.PodState
	if before.State.Pod != nil {
		old = pod.StateMessage(before)
		old.Seq, old.Time = state.Seq, state.Time
	}
	o.metrics.PodChanged(before, fold, old, state)
	if reflect.DeepEqual(old, state) {
		return
	}
	publish(o, fold.Key, state)
	if old.Phase != state.Phase || old.Stage != state.Stage && !slices.Contains(briefStages, state.Stage) {
		o.log.Info(fold.Key.String(), "phase", state.Phase, "stage", state.Stage, "reason", state.Reason, "node", state.Node)
	}
}

// briefStages are not worth a line of the controller's own log.
var briefStages = []commands.Stage{commands.StageDispatching, commands.StageStarting, commands.StageReleasing}

func waits(s pod.State) int {
	if s.Exists() && s.Stage() == commands.StageWaiting {
		return 1
	}
	return 0
}

func waitsAlone(s pod.State) int {
	if s.Job != nil {
		return 0
	}
	return waits(s)
}

func (o *observer) job(before, fold entity.Fold[job.State]) {
	o.spokenFor.add(fold.Key.Namespace, fold.State.Demand()-before.State.Demand())
	recalled := before.State.Job == nil && !fold.State.Exists()
	if fold.State.Job == nil || recalled || !o.running() {
		return
	}
	o.metrics.JobChanged(before.State, fold.State)
	state := job.StateMessage(fold)
	var old commands.JobState
	if before.State.Job != nil {
		old = job.StateMessage(before)
		old.Seq, old.Time = state.Seq, state.Time
	}
	if !reflect.DeepEqual(old, state) {
		publish(o, fold.Key, state)
	}
	if state.Finished && !old.Finished {
		o.log.Info(fold.Key.String(), "verdict", state.Verdict, "reason", state.Reason, "succeeded", state.Succeeded, "failed", state.Failed)
	}
}

func (o *observer) cronJob(before, fold entity.Fold[cronjob.State]) {
	if o.running() {
		o.metrics.CronJobChanged(before.State, fold.State)
	}
}

func (o *observer) users(_, fold entity.Fold[roster.State]) {
	for _, user := range o.roster.Swap(&fold.State).Users {
		if now, _ := fold.State.WithKey(user.Key); now.Account != user.Account {
			o.bus.CutOff(user.Key)
		}
	}
}

func (o *observer) node(before, fold entity.Fold[node.State]) {
	recalled := (before.Seq == 0 || before.Archived()) && fold.State.Terminated
	if !fold.State.Exists() || fold.Archived() || recalled || !o.running() {
		return
	}
	o.agents.Follow(fold.State)
	if isCutOff(fold.State) {
		o.bus.CutOff(fold.State.Key)
	}
	// A removal and a new join may have come in one piece, from another controller.
	if key := before.State.Key; key != "" && key != fold.State.Key {
		o.bus.CutOff(key)
	}
	old, state := node.StateMessage(before), node.StateMessage(fold)
	old.Seq, old.Time = state.Seq, state.Time
	if old != state {
		publish(o, fold.Key, state)
	}
}

func (o *observer) launch(_, fold entity.Fold[launch.State]) {
	if summary := fold.State.Summary(); summary.Trouble != "" && o.running() {
		o.troubledLaunch.Store(&summary)
		o.log.Warn("a launch is in trouble", "launch", fold.Key.Name, "error", summary.Trouble)
	}
}

// running is false during the replay, when nothing is news.
func (o *observer) running() bool { return isClosed(o.resumed) }

func publish[T commands.PodState | commands.NodeState | commands.JobState](o *observer, key events.Key, state T) {
	if !o.active() {
		return
	}
	line, err := json.Marshal(state)
	if err == nil {
		err = o.conn.Publish(commands.StateSubject(key), line)
	}
	if err != nil && o.conn.IsConnected() {
		o.log.Warn("a state message could not be sent", "entity", key.String(), "error", err)
	}
}

func (o *observer) currentRoster() roster.State { return *o.roster.Load() }

// userWith lets a user who comes during the replay wait for its end, as long as a login may take.
func (o *observer) userWith(key string) (events.UserAdded, bool) {
	if !o.running() {
		select {
		case <-o.resumed:
		case <-time.After(loginWait):
		}
	}
	return o.currentRoster().WithKey(key)
}

// nodeKeys are those that may have a connection.
func (o *observer) nodeKeys() map[string]bool {
	known := map[string]bool{}
	o.store.Nodes.Each(func(fold *entity.Fold[node.State]) {
		known[fold.State.Key] = known[fold.State.Key] || !isCutOff(fold.State)
	})
	return known
}

// isCutOff reports whether the node refuses its key, so that its agent cannot come back.
func isCutOff(s node.State) bool {
	return s.Terminated || s.Ending != nil && s.Ending.Reason == protocol.EndDeleted
}
