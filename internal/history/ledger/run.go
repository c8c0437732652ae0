package ledger

import (
	"cmp"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/cellactor/cellactor/commands"
	"github.com/cellactor/cellactor/events"
	"github.com/cellactor/cellactor/internal/api/protocol"
	"github.com/cellactor/cellactor/internal/kube/podspec"
)

// maxCommandBytes bounds what an entry keeps of a command, which may be a whole script.
const maxCommandBytes = 1024

// A Run is what a pod's entry says of the pod.
type Run struct {
	Origin commands.Origin
	// Image and Command are those of the first container that is no init container.
	Image   string
	Command []string
	// Created, Started and Finished are Unix milliseconds, and 0 until they happen. A pod starts when it first has a node.
	Created, Started, Finished int64
	// Final is zero until the pod has finished.
	Final    events.PodFinished
	FinalSeq uint64
	// Expired tells how a closed entry has ended.
	Expired  bool
	Attempts int
	// Cells has the First of the entry of each cell that the pod has chosen.
	Cells []uint64
	// Stays are the pod's times on priced hosts. The last may be open.
	Stays []Charge

	// Asked is when it last began to wait for a node.
	Asked    int64
	Sidecars []string
	// The other fields are about the attempt that is under way, or in which the pod has finished.
	Chosen                           Choice
	Authorized, Running, Unreachable bool
	// Exit is the first container that has failed or, if none has, the last that has ended. Sidecars do not count.
	Exit *Exit
}

// A Choice is the node that a pod has chosen.
type Choice struct {
	Claim       events.Claim
	Host        bool
	HourlyPrice float64
}

// An Exit is how a container has ended.
type Exit struct {
	Container string
	Code      int32
	Reason    string
}

// Phase is Kubernetes' phase.
func (r *Run) Phase() corev1.PodPhase {
	switch {
	case r.Final.Phase != "":
		return r.Final.Phase
	case r.Authorized && r.Unreachable:
		return corev1.PodUnknown
	case r.Running:
		return corev1.PodRunning
	}
	return corev1.PodPending
}

// Failed holds for good, whether the pod is listed, deleted or expired.
func (r *Run) Failed() bool { return r.Final.Phase == corev1.PodFailed }

// Verdict gives the exit that agrees with the final phase. It is nil if no container's end explains that phase, as when a cell is lost.
func (r *Run) Verdict() *Exit {
	if r.Final.Phase == "" || r.Exit == nil || r.Failed() == (r.Exit.Code == 0) {
		return nil
	}
	return r.Exit
}

func (e *Entry) customer() Customer {
	return Customer{Entry: e.First, Namespace: e.Key.Namespace, Name: e.Key.Name, UID: e.UID, By: e.By, Labels: e.CurrentLabels()}
}

func (l *Ledger) applyToRun(entry *Entry, event events.Event, in events.Commit) {
	run, at := entry.Run, in.Time.UnixMilli()
	switch e := event.(type) {
	case events.PodCreated:
		if run == nil {
			l.beginRun(entry, e, in)
		}
	case events.PodUpdated:
		if e.Pod != nil {
			run.describe(e.Pod)
		}
	case events.NodeChosen:
		l.choose(run, e)
	case events.Bound:
		run.Started = cmp.Or(run.Started, at)
		if chosen := run.Chosen; chosen.Host && chosen.HourlyPrice > 0 && !protocol.IsDaemonSlot(chosen.Claim.Slot) {
			stay := Charge{Span: Span{at, Never}, Use: UsePod, Node: chosen.Claim.Node, Pod: entry.customer(), Hourly: chosen.HourlyPrice}
			run.Stays = append(run.Stays, stay)
		}
	case events.StartAuthorized:
		run.Authorized = true
	case events.StatusReported:
		run.Running, run.Exit = e.Status.Phase == corev1.PodRunning, run.exitOf(e.Status)
	case events.ContactLost:
		run.Unreachable = true
	case events.ContactRestored:
		run.Unreachable = false
	case events.AttemptEnded:
		run.Running = false
	case events.Unbound:
		run.unbind(at)
	case events.PodFinished:
		run.Final, run.FinalSeq, run.Finished = e, in.Seq, at
	case events.PodExpired:
		run.Expired = true
	}
}

func (l *Ledger) beginRun(entry *Entry, e events.PodCreated, in events.Commit) {
	run := &Run{Created: in.Time.UnixMilli(), Asked: in.Time.UnixMilli()}
	run.describe(e.Pod)
	entry.Run, entry.UID, entry.By = run, string(e.Pod.UID), in.By
	switch {
	case e.Job != nil:
		l.inherit(entry, events.KindJob, e.Job.Job)
		run.Origin = commands.Origin{Job: e.Job.Job, JobUID: e.Job.JobUID, Index: new(e.Job.Index), Try: e.Job.Number, CronJob: entry.CronJob}
	case e.Daemon != nil:
		l.inherit(entry, events.KindDaemonSet, e.Daemon.Set)
		run.Origin.DaemonSet = e.Daemon.Set
	}
	for _, owner := range e.Pod.OwnerReferences {
		if owner.Kind == podspec.VirtualNode {
			run.Origin.VirtualNode = owner.Name
		}
	}
}

func (r *Run) describe(pod *corev1.Pod) {
	r.Sidecars = nil
	for _, c := range pod.Spec.InitContainers {
		if podspec.IsSidecar(c) {
			r.Sidecars = append(r.Sidecars, c.Name)
		}
	}
	if containers := pod.Spec.Containers; len(containers) > 0 {
		r.Image, r.Command = containers[0].Image, clip(slices.Concat(containers[0].Command, containers[0].Args))
	}
}

func clip(command []string) []string {
	room := maxCommandBytes
	for i, word := range command {
		if len(word) >= room {
			return append(command[:i], strings.ToValidUTF8(word[:room], "")+"…")
		}
		room -= len(word) + 1
	}
	return command
}

func (l *Ledger) choose(run *Run, e events.NodeChosen) {
	run.Chosen, run.Attempts = Choice{e.Claim, e.Host, e.HourlyPrice}, e.Claim.Attempt
	if node := l.Current(events.NodeKey(e.Claim.Node)); node != nil {
		l.PricesSet = l.PricesSet || node.Cell.HourlyPrice == 0 && e.HourlyPrice > 0
		if !slices.Contains(run.Cells, node.First) {
			run.Cells = append(run.Cells, node.First)
		}
	}
}

func (r *Run) unbind(at int64) {
	if last := len(r.Stays) - 1; last >= 0 && r.Stays[last].To == Never {
		r.Stays[last].To = at
	}
	r.Asked = at
	if r.Final.Phase == "" {
		r.Chosen, r.Exit = Choice{}, nil
		r.Authorized, r.Running, r.Unreachable = false, false, false
	}
}

func (r *Run) exitOf(status corev1.PodStatus) (exit *Exit) {
	for _, c := range podspec.Statuses(status) {
		ended := c.State.Terminated
		if ended == nil || slices.Contains(r.Sidecars, c.Name) {
			continue
		}
		if ended.ExitCode != 0 {
			return &Exit{c.Name, ended.ExitCode, ended.Reason}
		}
		exit = &Exit{c.Name, 0, ended.Reason}
	}
	return exit
}

func (r *Run) hostCharges(now time.Time) []Charge {
	charges := slices.Clone(r.Stays)
	if last := len(charges) - 1; last >= 0 && charges[last].To == Never {
		charges[last].To = now.UnixMilli()
	}
	return charges
}
