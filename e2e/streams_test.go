//go:build e2e && linux

package e2e

import (
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/cellactor/cellactor/internal/dev/testbed"
)

// streamCases hold on a real kubelet with containerd, and must hold through cellactor's CLI and through kubectl alike.
type streamCases struct {
	*site
	ctl      string
	isOwnCLI bool
}

func TestStreams(t *testing.T) {
	onSite(t, func(s *site) {
		s.up()
		streamCases{s, s.program, true}.check()
	})
}

func TestKubeStreams(t *testing.T) {
	onKube(t, func(k *kube) {
		k.joinReachably()
		streamCases{k.site, "kubectl", false}.check()
		for _, event := range []string{
			"Pulled", "Created container: main", "Started container main", "Unhealthy", "Container main failed liveness probe",
		} {
			k.awaitEvent("sick", event)
		}
	})
}

func (c streamCases) check() {
	withInput := func(once bool) func(*corev1.Container) {
		return func(main *corev1.Container) { main.Stdin, main.StdinOnce = true, once }
	}
	c.create("steps", "exec sh", withInput(false))
	c.create("dump", "read go; head -c 30000000 /dev/zero; "+c.witness.call("dumped")+"; exit 3", withInput(true))
	c.create("last", "read go; seq 20000; echo end >&2; exit 4", withInput(true))
	c.create("lines", "printf left-; "+c.witness.call("left")+"; echo noise >&2; "+c.witness.call("noise")+"; echo right", nil)
	c.create("ticks", "while :; do echo tick; usleep 10000; done", nil)
	c.create("hooked", "sleep 600", func(main *corev1.Container) {
		hook := []string{"sh", "-c", c.witness.call("hooked") + "; until [ -e /go ]; do usleep 100000; done"}
		main.Lifecycle = &corev1.Lifecycle{PostStart: &corev1.LifecycleHandler{Exec: &corev1.ExecAction{Command: hook}}}
	})
	c.create("sick", "sleep 600", func(main *corev1.Container) {
		main.LivenessProbe = &corev1.Probe{PeriodSeconds: 1, TimeoutSeconds: 60, FailureThreshold: 2}
		main.LivenessProbe.Exec = &corev1.ExecAction{Command: []string{"sh", "-c", "echo $((6*7)) left; exit 1"}}
	})

	c.reach("steps", corev1.PodRunning)
	for _, step := range []string{"echo step-1\n", "echo step-2\n"} {
		c.do(step, "attach", "-i", "steps").ok()
	}
	c.awaitOutput("step-1\nstep-2\n", "logs", "steps")

	c.checkABulkAttach()
	c.checkAPausedReader()

	c.reach("lines", corev1.PodSucceeded)
	lines := slices.Sorted(strings.Lines(c.do("", "logs", "lines").ok()))
	equal(c, "the lines of two streams", strings.Join(lines, ""), "left-right\nnoise\n")
	if c.isOwnCLI {
		equal(c, "one stream", c.do("", "logs", "lines", "--stream", "stderr").ok(), "noise\n")
		c.do("", "logs", "lines", "--stream", "both").exits(1, "stdout or stderr")
	}

	c.awaitOutput("tick\n", "logs", "ticks")
	for range 10 {
		equal(c, "the last line of a busy container", c.do("", "logs", "ticks", "--tail=1").ok(), "tick\n")
	}

	c.witness.await("hooked", 1)
	c.do("", "exec", "hooked", "--", "touch", "/go").ok()
	c.reach("hooked", corev1.PodRunning)

	c.reach("sick", corev1.PodFailed)
	c.awaitOutput("42 left", "describe", "pod", "sick")
	if log := c.run("audit", "log", "pod/sick", "-o", "jsonl").ok("CheckFailed"); strings.Contains(log, "42 left") {
		c.Error("the log holds what the probe printed")
	}
}

// checkABulkAttach ends the container only once all has arrived. An API server that closes
// with much output still on its way to kubectl can lose that, whichever kubelet is behind it.
func (c streamCases) checkABulkAttach() {
	const bytes = 30_000_000
	c.reach("dump", corev1.PodRunning)
	release := c.witness.hold("dumped")
	command := c.command(c.ctl, "attach", "-i", "dump")
	command.Stdin = strings.NewReader("go\n")
	attach := start(c, command)
	c.Cleanup(attach.kill)
	untilWithin(c, 3*testbed.Timeout, func() error {
		if got := len(attach.stdout.String()); got < bytes {
			return fmt.Errorf("the attach has %d bytes, and says %q", got, &attach.stderr)
		}
		return nil
	})
	release()
	equal(c, "the bytes of an attach", len(attach.wait().exits(c.codeOf(3)).stdout), bytes)
}

// checkAPausedReader reads nothing until the pod's cell has gone.
func (c streamCases) checkAPausedReader() {
	c.reach("last", corev1.PodRunning)
	output, pipe, err := os.Pipe()
	testbed.Must(c, err)
	defer output.Close()
	var stderr transcript
	attach := c.command(c.ctl, "attach", "-i", "last")
	attach.Stdin, attach.Stdout, attach.Stderr = strings.NewReader("go\n"), pipe, &stderr
	testbed.Must(c, attach.Start())
	c.Cleanup(func() { _ = attach.Process.Kill() }) // It has usually ended.
	pipe.Close()
	cell := c.awaitPhase("last", corev1.PodFailed).Spec.NodeName
	until(c, func() error {
		if nodes := c.run("get", "nodes", "-o", "name").ok(); strings.Contains(nodes, cell) {
			return fmt.Errorf("the cell %s is still there", cell)
		}
		return nil
	})
	got, err := io.ReadAll(output)
	testbed.Must(c, err)
	_ = attach.Wait() // The exit code follows.
	equal(c, "the lines of a paused reader", strings.Count(string(got), "\n"), 20000)
	equal(c, "its standard error ends whole: "+stderr.String(), strings.HasSuffix(stderr.String(), "end\n"), true)
	equal(c, "its exit code", attach.ProcessState.ExitCode(), c.codeOf(4))
}

// codeOf gives the exit code of an attach to a container that exits with a code. kubectl is not told of it.
func (c streamCases) codeOf(container int) int {
	if c.isOwnCLI {
		return container
	}
	return 0
}

func (c streamCases) do(stdin string, args ...string) result {
	c.Helper()
	command := c.command(c.ctl, args...)
	command.Stdin = strings.NewReader(stdin)
	return start(c, command).wait()
}

func (c streamCases) create(name, script string, adjust func(*corev1.Container)) {
	c.Helper()
	pod := c.script(name, corev1.RestartPolicyNever, script)
	pod.Spec.TerminationGracePeriodSeconds = new(int64(1))
	if adjust != nil {
		adjust(&pod.Spec.Containers[0])
	}
	c.do(encode(c, pod), "apply", "-f", "-").ok()
}

func (c streamCases) reach(name string, phase corev1.PodPhase) {
	c.Helper()
	c.awaitOutput(string(phase), "get", "pod", name, "-o", "jsonpath={.status.phase}")
}

func (c streamCases) awaitOutput(text string, args ...string) {
	c.Helper()
	until(c, func() error {
		if r := c.do("", args...); r.code != 0 || !strings.Contains(r.stdout, text) {
			return fmt.Errorf("want %q, but %s", text, r)
		}
		return nil
	})
}
