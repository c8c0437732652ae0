package sim

import (
	"bytes"
	"context"
	"errors"
	"log/slog"
	"reflect"
	"slices"
	"time"

	"github.com/cellactor/cellactor/actors/cronjob"
	"github.com/cellactor/cellactor/actors/daemonset"
	"github.com/cellactor/cellactor/actors/fileset"
	"github.com/cellactor/cellactor/actors/job"
	"github.com/cellactor/cellactor/actors/launch"
	"github.com/cellactor/cellactor/actors/node"
	"github.com/cellactor/cellactor/actors/pod"
	"github.com/cellactor/cellactor/actors/quota"
	"github.com/cellactor/cellactor/actors/roster"
	"github.com/cellactor/cellactor/actors/values"
	"github.com/cellactor/cellactor/eventlog"
	"github.com/cellactor/cellactor/events"
	"github.com/cellactor/cellactor/internal/api/fault"
	"github.com/cellactor/cellactor/internal/api/protocol"
	"github.com/cellactor/cellactor/internal/control/inputs"
	"github.com/cellactor/cellactor/internal/control/readmodel"
	"github.com/cellactor/cellactor/internal/control/registry"
	"github.com/cellactor/cellactor/internal/engine/entity"
	"github.com/cellactor/cellactor/internal/engine/reactor"
)

var errLogFull = errors.New("the log is full")

// A controller is the product's registry and its actors, in a simulated process.
type controller struct {
	process
	registry *registry.Registry
	tables   readmodel.Store
	// seen has the last sequence of each entity that it has folded.
	seen map[events.Key]uint64
	// nodes has each node as this controller knows it, and heard its last heartbeat.
	nodes map[string]protocol.NodeSummary
	heard map[string]time.Time
	// listeningSince is when its last outage ended.
	listeningSince time.Time
	// lagging makes it slow to hear of others' commits.
	lagging bool
	// startsSent has the claims for which it has sent a start.
	startsSent map[events.Claim]bool
	hasPools   bool
}

// startController does what package controller does: replay, then resume.
func (w *world) startController() *controller {
	c := &controller{
		seen: map[events.Key]uint64{}, nodes: map[string]protocol.NodeSummary{}, heard: map[string]time.Time{}, listeningSince: w.now,
	}
	c.startsSent, c.hasPools = map[events.Claim]bool{}, len(w.config.Dispenser.Pools) > 0
	c.process = process{world: w, name: "controller", send: c.send}
	c.tables = c.newStore()
	f := registry.New(w.config, c.tables, slog.New(logHandler{&c.process}))
	c.registry, c.newReactor = f, c.witnessed
	_, err := eventlog.Replay(context.Background(), w.log, func(record events.Record) error {
		c.seen[record.Key] = record.Seq
		return f.Replay(context.Background(), w.log, record)
	})
	w.require(err == nil, "replay: %v", err)
	w.controllers = append(w.controllers, c)
	if w.goingDown {
		f.StayDown()
	}
	for _, address := range f.Resume() {
		c.actorAt(address)
	}
	if w.weather.outage {
		c.tell(protocol.Healthcheck, protocol.LinkChanged{})
	}
	return c
}

func (c *controller) kill() {
	c.dead = true
	c.controllers = slices.DeleteFunc(slices.Clone(c.controllers), func(other *controller) bool { return other == c })
}

// crash kills the controller. If it was the last, another starts after a while.
func (c *controller) crash(when string) {
	c.note("fault", "the controller crashes %s", when)
	c.reached.add("crash")
	c.kill()
	c.after(c.pause(maxDelay), c.ensureController)
}

func (c *controller) send(request reactor.Request) {
	if verdict, ok := request.Message.(protocol.EndNode); ok && verdict.Reason == protocol.EndSilent {
		c.requireFairEviction(verdict.Node, protocol.WorkloadSlot)
		c.requireNoKeptResult(verdict.Node)
	}
	if verdict, ok := request.Message.(protocol.WriteOff); ok {
		c.requireFairEviction(verdict.Claim.Node, verdict.Claim.Slot)
	}
	c.requireIdleIfPaused(request)
	c.requireDeletionsKept(request)
	point := reflect.TypeOf(request.Message).Name()
	if isEffect := request.From.Name != "" && point != "Load"; isEffect {
		c.require(isCrashPoint(point), "%s sends %s, which crashPoints lacks", request.From, point)
	}
	if c.strikesAt(crashBefore, point) {
		c.crash("before " + point)
		return
	}
	reply := request.Reply
	request.Reply = func(result reactor.Result, err error) {
		if !c.dead && c.strikesAt(crashAfter, point) {
			c.crash("after " + point)
		}
		reply(result, err)
	}
	if until := c.dice.heldUntil[point]; until.After(c.now) && c.roll(slowMessageType, 1) {
		c.after(until.Sub(c.now), func() { c.carry(request, c.deliver) })
	} else if point == c.dice.slowPoint && c.strikes(slowMessageType) {
		c.after(c.between(time.Second, maxDelay), func() { c.carry(request, c.deliver) })
	} else {
		c.carry(request, c.deliver)
	}
}

// hear is receive, for a message from outside.
func (c *controller) hear(request reactor.Request) {
	if beat, ok := request.Message.(protocol.Heartbeat); ok {
		reply := request.Reply
		request.Reply = func(result reactor.Result, err error) {
			if err == nil {
				c.heard[beat.Node] = c.now
			}
			reply(result, err)
		}
	}
	if join, ok := request.Message.(protocol.Join); ok && !join.Machine.IsHost() {
		request.Message = c.registry.Joining(join)
	}
	c.receive(request.Message.To(), request)
}

// crashPoints are the append, and the message of every effect that any run may have.
var crashPoints = []string{
	"Append", "AskForSlot", "ClaimSlot", "Prepare", "Start", "Stop", "ReleaseSlot",
	"NodeReadiness", "Evict", "Scrub", "TerminateMachine", "LaunchMachines", "Enroll", "FitMachine", "Update", "EraseValues",
	"WriteOff", "Vacate", "CreateDaemonPod", "DeletePod", "Declare", "Reconcile", "EndPause", "TagMachine", "ListMachines", "AskSlotReport",
	"FinishDeletion", "ChooseInputs", "PublishCache", "AwaitRenewal",
	"TendPod", "PodNews", "TendJob", "JobNews", "AwaitJobs", "AwaitFollowers", "BeginDeletion",
	"TakeShare", "AwaitRelease",
}

func isCrashPoint(point string) bool {
	return slices.Contains(crashPoints, point) || slices.Contains(powerPoints, point) || point == sessionPoint
}

// deliver goes on when the controller has died: what has left it still arrives.
func (c *controller) deliver(request reactor.Request) {
	switch to := request.Message.To(); {
	case to == protocol.Provider:
		request.Reply(protocol.ServeProvider(context.Background(), &c.cloud, request.Message))
	case to == protocol.Files:
		c.chooseInputs(request)
	case to == protocol.Leases: // Each client is killed sooner or later.
		c.after(request.Message.(protocol.AwaitRenewal).Within, func() { request.Reply(protocol.Renewal{Renewed: !c.oneIn(2)}, nil) })
	case to == protocol.Registries:
		request.Reply("", nil)
	case slices.Contains(registry.Kinds, to.Kind):
		if release, ok := request.Message.(protocol.ReleaseSlot); ok && release.Claim.Epoch > c.nodes[to.Name].Slot(release.Claim.Slot).Epoch {
			c.reach(futureRelease)
		}
		c.receive(to, request)
	case c.weather.outage:
		request.Reply(nil, errNoResponders)
	case to == protocol.Vault:
		c.erase(request.Message.(protocol.EraseValues))
		request.Reply(nil, nil)
	case to == entity.LogAddress:
		c.serveLog(request)
	default:
		c.require(to.Kind == protocol.KindAgent, "nothing lives at %s", to)
		c.toAgent(to, request)
	}
}

// chooseInputs holds an answer back that has no news, as the product does.
func (c *controller) chooseInputs(request reactor.Request) {
	const held = 20 * time.Second
	question := request.Message.(protocol.ChooseInputs)
	choose := func() protocol.InputsAnswer {
		answer, _ := inputs.Choose(&c.tables, question, nil, c.gather)
		return answer
	}
	if answer := choose(); inputs.IsNews(answer, question) {
		request.Reply(answer, nil)
		return
	}
	c.after(held, func() { request.Reply(choose(), nil) })
}

func (c *controller) toAgent(to reactor.Address, request reactor.Request) {
	_, isPrepare := request.Message.(protocol.Prepare)
	_, isStart := request.Message.(protocol.Start)
	question, isOfSession := request.Message.(protocol.AwaitSessionEnd)
	switch m := c.cloud.byID[to.Name]; {
	case (isPrepare || isStart) && c.strikes(dispatchPanic):
		request.Reply(nil, fault.New(fault.Transient, "panic: injected"))
	case m == nil || m.agent == nil || m.agent.dead || m.unreachable():
		request.Reply(nil, errNoResponders)
	case isOfSession:
		c.awaitSessionEnd(question, request.Reply)
	default:
		m.agent.receive(to, c.oracle.overhear(request))
	}
}

func (c *controller) serveLog(request reactor.Request) {
	write, isAppend := request.Message.(entity.Append)
	switch {
	case !isAppend:
		request.Reply(entity.ServeLog(context.Background(), c.log, request.Message))
	case c.weather.logFull:
		request.Reply(nil, errLogFull)
	case c.strikes(lateAppend):
		request.Reply(nil, errTimeout)
		c.after(c.between(latency, maxDelay), func() { _, _ = c.store(write.Entry) })
	case c.strikes(lostAcknowledgement):
		_, _ = c.store(write.Entry)
		request.Reply(nil, errTimeout)
	default:
		request.Reply(c.store(write.Entry))
	}
}

func (c *controller) store(entry eventlog.Entry) (uint64, error) {
	ctx := context.Background()
	seq, err := c.log.Append(ctx, entry)
	if err != nil {
		if later, _ := c.log.Load(ctx, entry.Key, entry.Prev); len(later) > 0 && bytes.Equal(later[0].Data, entry.Data) {
			c.reach(conflictWithSelf)
		} else {
			c.reach(conflictWithOther)
		}
		return 0, err
	}
	if c.dead {
		c.reach(appendOfTheDead)
	}
	record := events.Record{Key: entry.Key, Seq: seq, Data: entry.Data}
	c.oracle.stored(record)
	for _, follower := range c.controllers {
		lag := 2 * latency
		if follower.lagging {
			lag = c.between(time.Second/10, 2*maxDelay)
		}
		c.after(lag, func() {
			if follower.registry.IsNews(record) {
				follower.tell(entry.Key, entity.Stored{Key: entry.Key, Seq: seq})
			}
		})
	}
	return seq, nil
}

// newStore gives a store that compares each new fold with the oracle's replay of the log.
func (c *controller) newStore() readmodel.Store {
	store := readmodel.NewStore()
	store.Nodes.Observe(func(_, fold entity.Fold[node.State]) { c.nodes[fold.Key.Name] = fold.State.Summary() })
	observe(c, store.Pods, func() *replay[pod.State] { return c.oracle.pods })
	observe(c, store.Nodes, func() *replay[node.State] { return c.oracle.nodes })
	observe(c, store.Jobs, func() *replay[job.State] { return c.oracle.jobs })
	observe(c, cronjob.Kind.In(store.Tables), func() *replay[cronjob.State] { return c.oracle.cronJobs })
	observe(c, store.DaemonSets, func() *replay[daemonset.State] { return c.oracle.sets })
	observe(c, launch.Kind.In(store.Tables), func() *replay[launch.State] { return c.oracle.launches })
	observe(c, roster.Kind.In(store.Tables), func() *replay[roster.State] { return c.oracle.roster })
	observe(c, quota.Kind.In(store.Tables), func() *replay[quota.State] { return c.oracle.quotas })
	for _, table := range store.FileSets {
		observe(c, table, func() *replay[fileset.State] { return c.oracle.fileSets })
	}
	for _, table := range store.Values {
		observe(c, table, func() *replay[values.State] { return c.oracle.values })
	}
	return store
}

// observe gets the oracle's replay through a function, since a restore replaces it.
func observe[S any](c *controller, table *entity.Table[S], truth func() *replay[S]) {
	table.Observe(func(before, fold entity.Fold[S]) {
		if before.Seq == 0 && c.seen[fold.Key] > 0 && c.seen[fold.Key] < fold.Seq {
			c.reach(forgotten)
		}
		c.seen[fold.Key] = fold.Seq
		if fold.Seq > 0 && !reflect.DeepEqual(fold, truth().bySeq[fold.Seq]) {
			panic(violation("memory differs from the replay for " + fold.Key.String() + " " + fold.Quarantine))
		}
	})
}
