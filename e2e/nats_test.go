//go:build e2e && linux

package e2e

import (
	"fmt"
	"io/fs"
	"os"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/cellactor/cellactor/commands"
	"github.com/cellactor/cellactor/events"
	"github.com/cellactor/cellactor/internal/api/auth/keys"
	"github.com/cellactor/cellactor/internal/dev/testbed"
)

// typed starts a line as a user types it, in a shell that has the environment.
func (s *site) typed(line string) *process {
	s.Helper()
	testbed.NeedProgram(s, "nats")
	return s.background("sh", "-c", `eval "$(cellactor env)" && exec `+line)
}

func (s *site) writeGreeter(file, name string) {
	s.write(file, fmt.Sprintf(`apiVersion: v1
kind: Pod
metadata:
  name: %s
spec:
  restartPolicy: Never
  containers:
    - name: main
      image: %s
      command: [echo, %[1]s from a cell]
`, name, s.busybox()))
}

// printed decodes the lines of JSON among what the nats CLI has printed.
func printed[T any](t testing.TB, text string) (values []T) {
	t.Helper()
	for line := range strings.Lines(text) {
		if strings.HasPrefix(line, "{") && strings.HasSuffix(line, "\n") {
			values = append(values, decode[T](t, line))
		}
	}
	return values
}

func TestAPodFromTheNATSCommandLine(t *testing.T) {
	onSite(t, func(s *site) {
		s.up()
		watch := s.typed(`nats sub 'cell.state.pod.>'`)
		watch.awaitOutput("Subscribing on cell.state.pod.>")

		s.writeGreeter("pod.yaml", "hello")
		replies := printed[commands.Reply](s, s.typed(`nats req cell.cmd.pod.create "$(cat pod.yaml)"`).wait().ok())
		if len(replies) != 1 || !replies[0].OK {
			s.Fatalf("the replies are %s", encode(s, replies))
		}
		equal(s, "the reply's UID", replies[0].UID, string(s.pod("hello").UID))
		s.awaitStage("hello", commands.StageFinished)
		equal(s, "the output", s.typed("cellactor logs hello").wait().ok(), "hello from a cell\n")

		s.writeGreeter("other.yaml", "other")
		s.typed(`nats pub cell.cmd.pod.create "$(cat other.yaml)"`).wait().ok()
		var states []commands.PodState
		testbed.Eventually(s, "the subscriber hears that the published pod has finished", func() bool {
			states = slices.DeleteFunc(printed[commands.PodState](s, watch.stdout.String()), func(state commands.PodState) bool {
				return state.Name != "other"
			})
			return len(states) > 0 && states[len(states)-1].Stage == commands.StageFinished
		})
		first, last := states[0], states[len(states)-1]
		equal(s, "the first state", fmt.Sprint(first.Phase, " ", first.Stage), "Pending Waiting")
		equal(s, "the last phase", last.Phase, corev1.PodSucceeded)
		equal(s, "the exit codes", fmt.Sprint(last.ExitCodes), "map[main:0]")
		equal(s, "the output", s.run("logs", "other").ok(), "other from a cell\n")

		log := s.log()
		equal(s, "who created the pod", log[replies[0].Seq-1].By, "admin")
		stream := s.typed("nats sub --stream CELL_LOG --all")
		var stored []events.Commit
		testbed.Eventually(s, "the whole stream has been printed", func() bool {
			stored = printed[events.Commit](s, stream.stdout.String())
			return len(stored) >= len(log)
		})
		for i, commit := range log {
			commit.Seq = 0
			equal(s, fmt.Sprint("commit ", i+1), encode(s, stored[i]), encode(s, commit))
		}
	})
}

func TestTheControllerIsClosedByDefault(t *testing.T) {
	onSite(t, func(s *site) {
		s.up()
		s.run("env").ok("NATS_URL='nats://127.0.0.1:4222'")
		s.writeGreeter("pod.yaml", "hello")
		_, err := keys.User(s.home + "/other.nk")
		testbed.Must(s, err)
		for _, key := range []string{"-u NATS_NKEY", "NATS_NKEY=other.nk"} {
			s.typed("env "+key+` nats req cell.cmd.pod.create "$(cat pod.yaml)"`).wait().exits(1, "Authorization Violation")
		}
		equal(s, "commits", len(s.log()), 0)

		for path, want := range map[string]fs.FileMode{
			string(s.data): 0o700, s.data.Keys(): 0o700, s.data.AdminKey(): 0o600, s.data.JoinKey(): 0o600,
		} {
			info, err := os.Stat(path)
			testbed.Must(s, err)
			equal(s, "the mode of "+path, info.Mode().Perm().String(), want.String())
		}
	})
}
