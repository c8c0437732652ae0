//go:build e2e && linux

package e2e

import (
	"context"
	"fmt"
	"maps"
	"math/rand/v2"
	"path/filepath"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/anishathalye/porcupine"
	corev1 "k8s.io/api/core/v1"

	"github.com/cellactor/cellactor/client"
	"github.com/cellactor/cellactor/commands"
	"github.com/cellactor/cellactor/events"
	"github.com/cellactor/cellactor/internal/api/protocol"
	"github.com/cellactor/cellactor/internal/dev/testbed"
)

// A load is the clients of a chaos run, and their records.
type load struct {
	*datacentre
	began    time.Time
	over     chan struct{}
	clients  sync.WaitGroup
	finished atomic.Int64
	// bystanders run throughout, by name, as they were first seen.
	bystanders map[string]*corev1.Pod

	mu      sync.Mutex
	history []porcupine.Operation
	jobs    []string
	// served has when each quick client sent its last command that was answered.
	served  [quickClients]time.Time
	longest time.Duration
}

// Quick clients fight over a few names, with pods that no cell would fit. The others run real jobs.
const quickClients, jobClients, sharedNames = 4, 2, 3

type call struct {
	name   string
	create bool
}

type answer struct {
	code commands.Code
	uid  string
	seq  uint64
}

func startLoad(d *datacentre) *load {
	l := &load{datacentre: d, began: time.Now(), over: make(chan struct{}), bystanders: map[string]*corev1.Pod{}}
	for name, policy := range map[string]corev1.RestartPolicy{"service": corev1.RestartPolicyAlways, "long-job": corev1.RestartPolicyNever} {
		d.apply(d.script(name, policy, d.witness.call(name), "exec sleep 100000"))
		l.bystanders[name] = d.awaitPhase(name, corev1.PodRunning)
	}
	// Unlike the first admin, a user needs a controller in order to log in.
	d.run("user", "add", "ci", "--role", "operator", "-n", "default").ok()
	ctx, abandon := context.WithCancel(context.Background())
	d.Cleanup(func() {
		abandon()
		l.clients.Wait()
	})
	for id := range quickClients + jobClients {
		c, err := client.Connect(client.Config{
			URL: d.config.EC2.ControllerURL, CAFile: d.data.CA(), SeedFile: []string{d.data.AdminKey(), filepath.Join(d.home, "ci.nk")}[id%2],
		})
		testbed.Must(d, err)
		l.clients.Go(func() {
			defer c.Close()
			l.work(ctx, c, id)
		})
	}
	l.awaitService()
	return l
}

func (l *load) work(ctx context.Context, c *client.Client, id int) {
	random := rand.New(rand.NewPCG(*chaosSeed, uint64(id)))
	for round := 0; ctx.Err() == nil; round++ {
		pause := 100 * time.Millisecond
		if id < quickClients {
			pod := l.job(fmt.Sprint("shared-", random.IntN(sharedNames)))
			pod.Spec.NodeSelector = map[string]string{"pool": "none"}
			l.send(ctx, c, id, pod, random.IntN(2) == 0)
		} else {
			name := fmt.Sprintf("job-%d-%d", id, round)
			pod := l.job(name)
			pod.Name, pause = fmt.Sprint("job-", id), 5*time.Second
			l.runJob(ctx, c, id, pod, name, random.IntN(4) == 0)
		}
		select {
		case <-l.over:
			return
		case <-time.After(time.Duration(random.Int64N(int64(pause)))):
		}
	}
}

// runJob deletes some on their way, and the others when they have finished.
func (l *load) runJob(ctx context.Context, c *client.Client, id int, pod *corev1.Pod, calls string, early bool) {
	created := l.send(ctx, c, id, pod, true)
	for state, err := range c.Track(ctx, commands.Get{Namespace: "default", Name: pod.Name, UID: created.uid}) {
		if err != nil && ctx.Err() == nil {
			l.Errorf("track %s: %v", calls, err)
		}
		if err != nil || early && state.Stage != commands.StageWaiting {
			break
		}
		if state.Stage == commands.StageFinished {
			if state.Phase != corev1.PodSucceeded || l.witness.count(calls) != 1 {
				l.Errorf("%s ran %d times, and ended as %+v", calls, l.witness.count(calls), state)
			}
			l.finished.Add(1)
			break
		}
	}
	l.send(ctx, c, id, pod, false)
	l.mu.Lock()
	defer l.mu.Unlock()
	l.jobs = append(l.jobs, calls)
}

// send waits for an answer however long it takes, so that no outcome is unknown.
func (l *load) send(ctx context.Context, c *client.Client, id int, pod *corev1.Pod, create bool) answer {
	var reply commands.Reply
	var err error
	sent := time.Now()
	if create {
		reply, err = c.CreatePod(ctx, pod, client.WriteOptions{})
	} else {
		reply, err = c.DeletePod(ctx, commands.Delete{Name: pod.Name})
	}
	got, answered := answer{commands.CodeOf(err), reply.UID, reply.Seq}, time.Now()
	if err != nil && got.code != commands.AlreadyExists && got.code != commands.NotFound {
		if ctx.Err() == nil {
			l.Errorf("client %d, on %s: %v", id, pod.Name, err)
		}
		return got
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.history = append(l.history, porcupine.Operation{
		ClientId: id, Input: call{pod.Name, create}, Output: got, Call: int64(sent.Sub(l.began)), Return: int64(answered.Sub(l.began)),
	})
	if id < quickClients {
		l.served[id], l.longest = sent, max(l.longest, answered.Sub(sent))
	}
	return got
}

// awaitService returns when each quick client has had an answer to a command that it sent from now on.
func (l *load) awaitService() {
	l.Helper()
	now := time.Now()
	testbed.Eventually(l, "every client is served", func() bool {
		l.mu.Lock()
		defer l.mu.Unlock()
		return !slices.ContainsFunc(l.served[:], now.After)
	})
}

// longestWait is that of any quick client since the last call.
func (l *load) longestWait() (longest time.Duration) {
	l.mu.Lock()
	defer l.mu.Unlock()
	longest, l.longest = l.longest, 0
	return longest
}

// A tenancy has the UID of a name's pod. One that has been deleted may still be found for a while.
type tenancy struct {
	uid     string
	deleted bool
}

var names = porcupine.Model{
	Partition: func(history []porcupine.Operation) [][]porcupine.Operation {
		byName := map[string][]porcupine.Operation{}
		for _, operation := range history {
			byName[operation.Input.(call).name] = append(byName[operation.Input.(call).name], operation)
		}
		return slices.Collect(maps.Values(byName))
	},
	Init: func() any { return tenancy{} },
	Step: func(state, input, output any) (bool, any) {
		n, got := state.(tenancy), output.(answer)
		free := n.uid == "" || n.deleted
		switch {
		case got.code == commands.AlreadyExists:
			return !free, n
		case got.code == commands.NotFound:
			return free, tenancy{}
		case input.(call).create:
			return free, tenancy{uid: got.uid}
		default:
			return got.uid == n.uid, tenancy{uid: n.uid, deleted: true}
		}
	},
}

func TestTheModelOfANameRefusesALostCreate(t *testing.T) {
	created := porcupine.Operation{Input: call{"a", true}, Output: answer{uid: "1"}, Call: 0, Return: 2}
	for sent, want := range map[int64]bool{1: true, 3: false} {
		missed := porcupine.Operation{ClientId: 1, Input: call{"a", false}, Output: answer{code: commands.NotFound}, Call: sent, Return: 4}
		equal(t, fmt.Sprint("linearizable, if sent at ", sent), porcupine.CheckOperations(names, []porcupine.Operation{created, missed}), want)
	}
}

func (l *load) finish() {
	close(l.over)
	stopped := make(chan struct{})
	go func() {
		l.clients.Wait()
		close(stopped)
	}()
	select {
	case <-stopped:
	case <-time.After(2 * testbed.Timeout):
		l.Fatalf("a client is stuck: %s", l.run("get", "pods"))
	}
	if !porcupine.CheckOperations(names, l.history) {
		l.Error("the creates and deletes are not linearizable")
	}
	if l.finished.Load() == 0 {
		l.Error("no job has been seen to finish")
	}
	commits := l.log()
	l.wantEachCommandOnce(commits)
	for _, job := range l.jobs {
		if runs := l.witness.count(job); runs > 1 {
			l.Errorf("%s ran %d times", job, runs)
		}
	}
	for name, before := range l.bystanders {
		after := l.awaitPhase(name, corev1.PodRunning)
		equal(l, name+"'s node", after.Spec.NodeName, before.Spec.NodeName)
		equal(l, name+"'s runs", l.witness.count(name), 1)
	}
	for _, commit := range commits {
		for _, event := range commit.Events {
			if ending, is := event.(events.NodeEnding); is && protocol.IsLoss(ending.Reason) {
				l.Errorf("%s was given up, in commit %d: %s", commit.Name, commit.Seq, ending.Message)
			}
		}
	}
	l.run("delete", "pods", "--all", "--grace-period", "1").ok()
	until(l, l.bill)
	l.Logf("%d commands, %d jobs, %d commits, %d instances", len(l.history), len(l.jobs), len(commits), len(l.cloud.Instances()))
}

// wantEachCommandOnce pairs the commands that were acknowledged with the commits that the clients caused.
func (l *load) wantEachCommandOnce(commits []events.Commit) {
	unclaimed := map[uint64]events.Commit{}
	for _, commit := range commits {
		if commit.Kind == events.KindPod && commit.Request != "" && l.bystanders[commit.Name] == nil {
			unclaimed[commit.Seq] = commit
		}
	}
	for _, operation := range l.history {
		sent, got := operation.Input.(call), operation.Output.(answer)
		if commit := unclaimed[got.seq]; got.code == "" && (commit.UID != got.uid || commit.Name != sent.name ||
			slices.Contains(eventsIn(commit), "PodCreated") != sent.create) {
			l.Errorf("%+v was acknowledged as %+v, and the log has %+v", sent, got, commit)
		}
		delete(unclaimed, got.seq)
	}
	for _, commit := range unclaimed {
		l.Errorf("no client was told of commit %d: %v of %s", commit.Seq, eventsIn(commit), commit.Name)
	}
}
