//go:build e2e && linux

package e2e

import (
	"slices"
	"testing"

	"github.com/nats-io/nats.go"
	corev1 "k8s.io/api/core/v1"

	"github.com/cellactor/cellactor/commands"
	"github.com/cellactor/cellactor/events"
	"github.com/cellactor/cellactor/internal/dev/testbed"
)

const (
	createPod = "cell.cmd.pod.create"
	deletePod = "cell.cmd.pod.delete"
	deleteJob = `{"name":"job","gracePeriodSeconds":0}`
)

func (s *site) createPredecessor(conn *nats.Conn) (uid string) {
	s.Helper()
	reply := s.request(conn, createPod, encode(s, s.script("job", corev1.RestartPolicyNever, "echo predecessor", "sleep 600")))
	if !reply.OK {
		s.Fatalf("the first pod was refused: %v", reply.Error)
	}
	return reply.UID
}

// wantSuccessorUntouched takes the name of a deleted pod as soon as it is free.
func (s *site) wantSuccessorUntouched(conn *nats.Conn, predecessor string) {
	s.Helper()
	release := s.witness.hold("job")
	var created commands.Reply
	testbed.Eventually(s, "the name is free", func() bool {
		created = s.request(conn, createPod, encode(s, s.job("job")))
		if !created.OK && created.Error.Code != commands.Unavailable {
			s.Fatalf("the refusal cannot be retried: %v", created.Error)
		}
		return created.OK
	})
	s.witness.await("job", 1)
	late := s.request(conn, deletePod, encode(s, commands.Delete{Name: "job", UID: predecessor}))
	if late.OK || late.Error.Code != commands.Conflict {
		s.Errorf("a late delete of the first pod got %s", encode(s, late))
	}
	release()
	s.wantRanOnce("job")
	equal(s, "the UID", string(s.pod("job").UID), created.UID)

	for _, commit := range s.log("pod/job") {
		names := eventsIn(commit)
		equal(s, "whether a commit is the successor's", commit.UID == created.UID, commit.Seq >= created.Seq)
		if commit.UID == created.UID && (slices.Contains(names, "DeletionRequested") || slices.Contains(names, "DispatchFailed")) {
			s.Errorf("the successor has a commit of %v", names)
		}
	}
}

func TestANameIsReusedAfterADeletionInMidDispatch(t *testing.T) {
	for _, stage := range []string{
		"PodCreated", "LaunchFilled", "NodeChosen", "SlotClaimed", "Bound", "StartAuthorized", "StepCompleted-start",
	} {
		t.Run(stage, func(t *testing.T) {
			onSite(t, func(s *site) {
				s.up()
				conn := s.connect()
				var deleted *nats.Msg
				var err error
				awaitDelete := s.upon(stage, func() { deleted, err = conn.Request(deletePod, []byte(deleteJob), testbed.Timeout) })
				uid := s.createPredecessor(conn)
				awaitDelete()
				testbed.Must(s, err)
				equal(s, "the deleted UID", decode[commands.Reply](s, string(deleted.Data)).UID, uid)
				s.wantSuccessorUntouched(conn, uid)
				s.awaitNoCells()
			})
		})
	}
}

// Here the deletion cannot come too late: the dispatch waits in the socket of an
// agent that reads it only afterwards.
func TestANameIsReusedAfterADeletionWithTheDispatchUnread(t *testing.T) {
	onSite(t, func(s *site) {
		s.up("--config", s.write("config.yaml", "warmPools: [{count: 1}]\nhealth: {unknownAfter: 5m, lostAfter: 5m}"))
		thaw := s.freeze(s.agentOf(s.awaitIdle(1)[0]))
		conn := s.connect()
		awaitBound := s.upon("Bound", func() {})
		uid := s.createPredecessor(conn)
		awaitBound()
		s.awaitStage("job", commands.StageDispatching)
		equal(s, "the deleted UID", s.request(conn, deletePod, deleteJob).UID, uid)
		s.wantNoEvent("pod/job", "StartAuthorized")
		thaw()
		s.wantSuccessorUntouched(conn, uid)
	})
}

// startStubborn starts a pod that reports each TERM, and goes on.
func (s *site) startStubborn(name string) {
	s.Helper()
	s.apply(s.script(name, corev1.RestartPolicyAlways,
		"trap 'echo got TERM; "+s.witness.call("term")+"' TERM", s.witness.call(name), "while true; do usleep 100000; done"))
	s.witness.await(name, 1)
}

// lastEnd gives how a deleted pod's container ended, and when it was asked to.
func (s *site) lastEnd(name string) (ended *corev1.ContainerStateTerminated, asked events.Commit) {
	s.Helper()
	for _, commit := range s.log("pod/" + name) {
		for _, event := range commit.Events {
			switch event := event.(type) {
			case events.DeletionRequested:
				asked = commit
			case events.StatusReported:
				ended = event.Status.ContainerStatuses[0].State.Terminated
			}
		}
	}
	if ended == nil {
		s.Fatalf("the log does not say how %s ended", name)
	}
	return ended, asked
}

func TestDeletionEndsAtTERMIfThePodObeys(t *testing.T) {
	onSite(t, func(s *site) {
		s.up()
		web := s.startCounter("web")
		s.run("delete", "pod", "web", "--grace-period", "3600").ok()
		web.wantWholeOutput()
		ended, _ := s.lastEnd("web")
		equal(s, "the exit code", ended.ExitCode, 0)
		s.run("get", "pod", "web").exits(1, "not found")
		s.awaitNoCells()
	})
}

func TestDeletionKillsAfterTheGracePeriod(t *testing.T) {
	onSite(t, func(s *site) {
		s.up()
		s.startStubborn("web")
		grace := *s.pod("web").Spec.TerminationGracePeriodSeconds
		s.run("delete", "pod", "web").ok()
		equal(s, "the output", s.run("logs", "web").ok(), "got TERM\n")
		ended, asked := s.lastEnd("web")
		equal(s, "the exit code", ended.ExitCode, 137)
		// No load can make a KILL early, so this holds on any machine.
		if ended.FinishedAt.Unix() < asked.Time.Unix()+grace {
			s.Errorf("deleted at %s with %d s of grace, and killed at %s", asked.Time, grace, ended.FinishedAt)
		}
		equal(s, "the runs", s.witness.count("web"), 1)
		s.awaitNoCells()
	})
}

func TestForceCutsAGracePeriodShort(t *testing.T) {
	onSite(t, func(s *site) {
		s.up()
		s.startStubborn("web")
		pid := s.shellOf("web")
		s.run("delete", "pod", "web", "--grace-period", "3600", "--wait=false").ok()
		s.witness.await("term", 1)
		s.awaitStage("web", commands.StageTerminating)
		equal(s, "the process during its grace", s.shellOf("web"), pid)
		s.run("delete", "pod", "web", "--force").ok()
		ended, _ := s.lastEnd("web")
		equal(s, "the exit code", ended.ExitCode, 137)
		s.awaitNoCells()
	})
}
