//go:build e2e && linux

package e2e

import (
	"fmt"
	"os"
	"strings"
	"syscall"
	"testing"

	"github.com/cellactor/cellactor/internal/dev/testbed"
)

func TestAControllerWhoseStandardErrorIsNotReadServesAndStops(t *testing.T) {
	onSite(t, func(s *site) {
		unread, stderr, err := os.Pipe()
		testbed.Must(s, err)
		defer unread.Close()
		// Fake cells, for more lines than a pipe holds.
		command := s.command(s.program, "up", "--provider", "fake")
		command.Stderr = stderr
		testbed.Must(s, command.Start())
		stderr.Close()
		controller := &process{t: s, command: command, exited: make(chan struct{})}
		go func() {
			_ = command.Wait() // The result has the exit code.
			close(controller.exited)
		}()
		s.Cleanup(controller.kill)

		var jobs strings.Builder
		for i := range 300 {
			fmt.Fprintf(&jobs, "---\n{apiVersion: v1, kind: Pod, metadata: {name: job-%d}, spec: {restartPolicy: "+
				"Never, containers: [{name: main, image: app, command: [echo]}]}}\n", i)
		}
		s.pipe(jobs.String(), "apply", "-f", "-").ok()
		s.run("wait", "--for=finished", "--all").ok()
		controller.signal(syscall.SIGTERM)
		controller.wait().ok()
	})
}
