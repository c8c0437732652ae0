package restorer

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/cellactor/cellactor/commands"
	"github.com/cellactor/cellactor/events"
	"github.com/cellactor/cellactor/internal/api/protocol"
	"github.com/cellactor/cellactor/internal/engine/reactor"
	"github.com/cellactor/cellactor/internal/provider"
)

const reportTimeout = 2 * time.Second

// A survey is the log and the world, as they were seen at about one time.
type survey struct {
	beganAt, endedAt time.Time
	// undelivered says that the survey took longer than its asker waited, so the next asker gets it.
	undelivered bool

	pods     []protocol.PodSummary
	nodes    []protocol.NodeSummary
	launches []protocol.LaunchSummary
	jobs     []protocol.JobSummary
	cronJobs []events.Key

	// reports has the latest slot report of each agent that has answered.
	reports map[string]protocol.SlotReport
	// keeping has the cells that are not heard, and may yet hand a result over.
	keeping map[string]bool
	// unprobed has the error for each such cell of which the provider has not answered.
	unprobed map[string]error
	// listed has the provider's machines, unless there is a listErr.
	listed          map[string]bool
	listErr         error
	unknownMachines []string
	unenlisted      []string
}

func (r *restorer) take(done func(*survey)) {
	s := &survey{
		beganAt: r.env.Now(), reports: r.reports, listed: map[string]bool{}, keeping: map[string]bool{},
		unprobed: map[string]error{}, unenlisted: slices.Sorted(maps.Keys(r.unenlisted)),
	}
	reactor.Ask(r.env, reactor.Call{}, protocol.ListMachines{}, func(machines []events.Machine, err error) {
		for _, machine := range machines {
			s.listed[machine.ID] = true
			if r.registry.IsUnknownMachine(machine) {
				s.unknownMachines = append(s.unknownMachines, machine.ID)
			}
		}
		s.listErr = err
		each(s.read(r.registry.Summaries()), func(question protocol.AskSlotReport, answered func()) {
			call := reactor.Call{Timeout: reportTimeout, Cause: resumeCause}
			reactor.Ask(r.env, call, question, func(report protocol.SlotReport, err error) {
				if err == nil {
					s.reports[question.Node] = report
				}
				answered()
			})
		}, func() { r.findKeptResults(s, done) })
	})
}

func (r *restorer) findKeptResults(s *survey, done func(*survey)) {
	var probes []protocol.ProbeMachine
	for _, pod := range s.pods {
		_, heard := s.reports[pod.Claim.Node]
		if !heard && pod.Dispatched && !pod.OnHost && !pod.SharesNode() {
			probes = append(probes, protocol.ProbeMachine{ID: pod.Claim.Node})
		}
	}
	each(probes, func(probe protocol.ProbeMachine, answered func()) {
		reactor.Ask(r.env, reactor.Call{}, probe, func(fate provider.Fate, err error) {
			// The result of a cell that is being ended has been given up.
			if err != nil && slices.ContainsFunc(s.nodes, func(node protocol.NodeSummary) bool { return node.Machine.ID == probe.ID }) {
				s.unprobed[probe.ID] = err
			}
			s.keeping[probe.ID] = err == nil && (fate.Stopped || fate.Collecting)
			answered()
		})
	}, func() {
		s.endedAt = r.env.Now()
		done(s)
	})
}

// awaitsResult reports whether the pod is left to its cell, as after any outage. It has started there, so it cannot start again unseen.
func (s *survey) awaitsResult(pod protocol.PodSummary) bool {
	return pod.Dispatched && !pod.SharesNode() && s.keeping[pod.Claim.Node]
}

// doubt refuses a resume that would have to guess whether a cell keeps a result. A wrong guess would lose it for good.
func (s *survey) doubt() error {
	if len(s.unprobed) == 0 {
		return nil
	}
	node := slices.Min(slices.Collect(maps.Keys(s.unprobed)))
	return commands.Refuse(commands.Unavailable, "the controller stays paused until the provider says whether cell %s has kept its pod's "+
		"result: %v; cellactor delete node gives the result up", node, s.unprobed[node])
}

// read takes in the log's side, and gives the questions for the agents.
func (s *survey) read(summaries []protocol.Summary) (questions []protocol.AskSlotReport) {
	for _, summary := range summaries {
		switch m := summary.(type) {
		case protocol.PodSummary:
			if !m.Finished {
				s.pods = append(s.pods, m)
			}
		case protocol.JobSummary:
			if !m.Judged {
				s.jobs = append(s.jobs, m)
			}
		case protocol.CronJobSummary:
			s.cronJobs = append(s.cronJobs, m.Key)
		case protocol.LaunchSummary:
			s.launches = append(s.launches, m)
		case protocol.NodeSummary:
			if m.Ending == nil && !m.Quarantined {
				s.nodes = append(s.nodes, m)
				questions = append(questions, protocol.AskSlotReport{Node: m.Machine.ID})
			}
		}
	}
	return questions
}

func (s *survey) heard(node protocol.NodeSummary) bool {
	_, heard := s.reports[node.Machine.ID]
	return heard
}

func (s *survey) gone(node protocol.NodeSummary) bool {
	return !node.Machine.IsHost() && s.listErr == nil && !s.listed[node.Machine.ID]
}

// awaitsAgents reports whether an agent may still connect and change the outcome.
func (s *survey) awaitsAgents() bool {
	return len(s.unknownMachines) > 0 || slices.ContainsFunc(s.nodes, func(node protocol.NodeSummary) bool {
		return !s.heard(node) && !s.gone(node) && !expected(node)
	})
}

func expected(node protocol.NodeSummary) bool { return node.Machine.IsHost() && node.Ready == "" }

func (s *survey) confirms(pod protocol.PodSummary) bool {
	return pod.Bound && s.reports[pod.Claim.Node].Has(pod.Claim)
}

// settlement gives the commands that bring the log in line.
func (s *survey) settlement() (messages []reactor.Message) {
	for _, launch := range s.launches {
		messages = append(messages, protocol.Abandon{Launch: launch.ID})
	}
	for _, node := range s.nodes {
		messages = append(messages, protocol.Resync{Node: node.Machine.ID})
	}
	for _, job := range s.jobs {
		messages = append(messages, protocol.HaltJob{Key: job.Key, UID: job.UID, JobHalted: jobRestored})
	}
	for _, key := range s.cronJobs {
		messages = append(messages, protocol.ReconcileCronJob{Key: key})
	}
	for _, pod := range s.pods {
		confirmed := s.confirms(pod) || s.awaitsResult(pod)
		messages = append(messages, protocol.Reconcile{Key: pod.Key, UID: string(pod.Pod.UID), Claim: pod.Claim, Confirmed: confirmed})
	}
	return messages
}

var jobRestored = events.JobHalted{
	Reason:  protocol.ReasonRestored,
	Message: "the log was restored from a backup, so its other indexes may have run already; cellactor retry runs them",
}

const staysAside = "it is set aside and never ended, until cellactor delete node"

func (s *survey) differences() (found []commands.Difference) {
	add := func(key events.Key, what, onResume string) {
		if what != "" {
			found = append(found, commands.Difference{Object: key.String(), Found: what, OnResume: onResume})
		}
	}
	if s.listErr != nil {
		add(protocol.Provider, "its machines cannot be listed: "+s.listErr.Error(),
			"any that the log does not know is set aside when it is found")
	}
	for _, id := range s.unknownMachines {
		add(events.NodeKey(id), "the log does not know this machine", staysAside)
	}
	for _, name := range s.unenlisted {
		add(events.NodeKey(name), "a host asks to come back, and the log does not know its key",
			"it stays out, with its pods running; agent --leave stops them, and then it can join with a new token")
	}
	for _, node := range s.nodes {
		what, onResume := s.ofNode(node)
		add(node.To(), what, onResume)
	}
	for _, launch := range s.launches {
		add(launch.To(), "it was open, and its outcome is not in the log", "it is closed without another try")
	}
	for _, job := range s.jobs {
		add(job.Key, "it was unfinished, and may have run more pods since", "it makes no further pod, until cellactor retry")
	}
	for _, key := range s.cronJobs {
		add(key, "it may have started Jobs since", "the times that it has missed are skipped")
	}
	for _, pod := range s.pods {
		what, onResume := s.ofPod(pod)
		add(pod.Key, what, onResume)
	}
	return found
}

func (s *survey) ofNode(node protocol.NodeSummary) (found, onResume string) {
	var unknownPods []string
	report := s.reports[node.Machine.ID]
	for _, name := range slices.Sorted(maps.Keys(report)) {
		claim, holder := report[name].Claim, node.Slot(name).Holder
		if claim != (events.Claim{}) && !protocol.IsDaemonSlot(name) && (holder == nil || *holder != claim) {
			unknownPods = append(unknownPods, claim.Namespace+"/"+claim.Pod)
		}
	}
	has := "it has a pod that the log does not have there: " + strings.Join(unknownPods, ", ")
	switch host := node.Machine.IsHost(); {
	case s.keeping[node.Machine.ID]:
		return "it has powered off, and may have kept its pod's result", "that is collected, and the cell is ended"
	case s.unprobed[node.Machine.ID] != nil:
		return "the provider does not say whether it has kept its pod's result: " + s.unprobed[node.Machine.ID].Error(),
			"the resume waits for an answer, or for cellactor delete node"
	case s.gone(node) && !s.heard(node):
		return "the provider no longer has its machine", "it is recorded as terminated"
	case node.SetAside && len(unknownPods) == 0:
		return "the log does not know this machine", staysAside
	case node.SetAside:
		return "the log does not know this machine, which has the pod " + strings.Join(unknownPods, ", "), staysAside
	case !s.heard(node) && expected(node):
	case !s.heard(node) && host:
		return "its agent does not answer", "it gets no pod until that does"
	case !s.heard(node):
		return "its agent does not answer", "it gets no pod until that does, and is ended if it stays silent"
	case len(unknownPods) > 0 && host:
		return has, "it is cordoned; an uncordon stops that pod"
	case len(unknownPods) > 0:
		return has, staysAside
	case !host && report[protocol.WorkloadSlot].MinEpoch > 0 && node.Slot(protocol.WorkloadSlot).Holder == nil:
		return "it has had a workload since", "it is ended"
	}
	return "", ""
}

func (s *survey) ofPod(pod protocol.PodSummary) (found, onResume string) {
	found = "it had no node, and may have run or been deleted since"
	if pod.Bound {
		found = fmt.Sprintf("no agent accounts for it, and the log has it on %s", pod.Claim.Node)
	}
	switch {
	case s.confirms(pod), s.awaitsResult(pod), s.unprobed[pod.Claim.Node] != nil:
		return "", ""
	case pod.Pod.Spec.RestartPolicy == corev1.RestartPolicyNever:
		return found, "it fails as OutcomeUnknown, and is not run again"
	case pod.Deleting:
		return found, "its deletion is completed"
	case pod.SharesNode():
		return found, "its DaemonSet replaces it"
	}
	return found, "it is started again"
}
