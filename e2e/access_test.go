//go:build e2e && linux

package e2e

import (
	"crypto/sha256"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"os"
	"regexp"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"
	corev1 "k8s.io/api/core/v1"

	"github.com/cellactor/cellactor/events"
	"github.com/cellactor/cellactor/internal/dev/testbed"
)

const (
	bulk = 100_000_000
	// flat has room for a few of JetStream's blocks of 8 MB. Holding the data
	// would take bulk, and as much again between collections.
	flat = 80 << 20
)

func (s *site) startService(name string, lines ...string) *corev1.Pod {
	s.Helper()
	s.apply(s.script(name, corev1.RestartPolicyAlways, append([]string{"trap 'exit 0' TERM"}, append(lines, "sleep 3600 & wait")...)...))
	return s.awaitPhase(name, corev1.PodRunning)
}

func (s *site) sessionsOf(name string) (sessions []string) {
	for _, commit := range s.log("pod/" + name) {
		for _, event := range commit.Events {
			if opened, ok := event.(events.SessionOpened); ok {
				sessions = append(sessions, commit.By+" "+string(opened.Kind))
			}
		}
	}
	return sessions
}

// awaitSessionEnds waits until a pod's sessions, in the order of their opening, begin with these exit codes or reasons.
func (s *site) awaitSessionEnds(name string, want ...string) {
	s.Helper()
	until(s, func() error {
		var ids []string
		ends := map[string]string{}
		for _, commit := range s.log("pod/" + name) {
			for _, event := range commit.Events {
				switch e := event.(type) {
				case events.SessionOpened:
					ids = append(ids, e.ID)
				case events.SessionClosed:
					ends[e.ID] = string(e.Reason)
					if e.ExitCode != nil {
						ends[e.ID] = fmt.Sprint(*e.ExitCode)
					}
				}
			}
		}
		for i, end := range want {
			if i >= len(ids) || ends[ids[i]] != end {
				return fmt.Errorf("the sessions %v have the ends %v, want %v", ids, ends, want)
			}
		}
		return nil
	})
}

// peak is the most memory that a process has had.
func peak(t testing.TB, pid int) int {
	t.Helper()
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
	testbed.Must(t, err)
	kib, err := strconv.Atoi(string(regexp.MustCompile(`VmHWM:\s+(\d+)`).FindSubmatch(status)[1]))
	testbed.Must(t, err)
	return kib << 10
}

// watchMemory gives a check that no process has grown by more than flat.
func (s *site) watchMemory(pids map[string]int) (wantFlat func()) {
	before := map[string]int{}
	for name, pid := range pids {
		before[name] = peak(s, pid)
	}
	return func() {
		s.Helper()
		for name, pid := range pids {
			grown := peak(s, pid) - before[name]
			s.Logf("%s grew by %d MiB", name, grown>>20)
			if grown > flat {
				s.Errorf("the memory of %s is not flat", name)
			}
		}
	}
}

func TestExec(t *testing.T) {
	onSite(t, func(s *site) {
		s.up()
		s.startService("web")
		done := s.pipe("from stdin", "exec", "-i", "web", "--", "sh", "-c", "cat; hostname >&2; exit 7").exits(7)
		equal(s, "stdout", done.stdout, "from stdin")
		equal(s, "stderr", done.stderr, "web\n")
		s.run("exec", "web", "--", "/missing").exits(127, "/missing")

		// A session outlives the controller, and its command is killed with its user.
		command := s.command(program(), "exec", "-i", "web", "--", "sh", "-c", "echo ready; read line; echo got $line; exec sleep 4711")
		stdin, err := command.StdinPipe()
		testbed.Must(s, err)
		user := start(s, command)
		s.Cleanup(user.kill)
		user.awaitOutput("ready")
		s.controller.kill()
		s.up()
		fmt.Fprintln(stdin, "this")
		user.awaitOutput("got this")
		user.signal(syscall.SIGINT)
		user.wait()
		equal(s, "the sessions", strings.Join(s.sessionsOf("web"), ", "), "admin exec, admin exec, admin exec")
		s.awaitSessionEnds("web", "7", "Failed", "ClientLeft")
		until(s, func() error {
			if running := s.run("exec", "web", "--", "ps").ok(); strings.Contains(running, "4711") {
				return fmt.Errorf("the command still runs:\n%s", running)
			}
			return nil
		})
	})
}

// A terminal is the far side of a pseudo-terminal, with a command on the near one.
type terminal struct {
	*os.File
	site   *site
	screen transcript
	ended  chan int
}

func (s *site) inTerminal(name string, args ...string) *terminal {
	s.Helper()
	master, err := os.OpenFile("/dev/ptmx", os.O_RDWR|unix.O_NOCTTY, 0)
	testbed.Must(s, err)
	s.Cleanup(func() { master.Close() })
	testbed.Must(s, unix.IoctlSetPointerInt(int(master.Fd()), unix.TIOCSPTLCK, 0))
	number, err := unix.IoctlGetInt(int(master.Fd()), unix.TIOCGPTN)
	testbed.Must(s, err)
	near, err := os.OpenFile(fmt.Sprint("/dev/pts/", number), os.O_RDWR|unix.O_NOCTTY, 0)
	testbed.Must(s, err)
	defer near.Close()

	term := &terminal{File: master, site: s, ended: make(chan int, 1)}
	term.resize(24, 80)
	command := s.command(name, args...)
	command.Stdin, command.Stdout, command.Stderr = near, near, near
	command.SysProcAttr.Setctty = true
	testbed.Must(s, command.Start())
	s.Cleanup(func() { _ = command.Process.Kill() })
	go func() {
		_, _ = io.Copy(&term.screen, master) // It ends with an error when the command has.
		_ = command.Wait()
		term.ended <- command.ProcessState.ExitCode()
	}()
	return term
}

func (t *terminal) resize(rows, columns uint16) {
	testbed.Must(t.site, unix.IoctlSetWinsize(int(t.Fd()), unix.TIOCSWINSZ, &unix.Winsize{Row: rows, Col: columns}))
}

// typeUntil repeats a line until the screen shows the text.
func (t *terminal) typeUntil(line, text string) {
	t.site.Helper()
	until(t.site, func() error {
		if strings.Contains(t.screen.String(), text) {
			return nil
		}
		fmt.Fprint(t, line+"\r")
		return fmt.Errorf("the screen lacks %q:\n%s", text, &t.screen)
	})
}

func TestTerminals(t *testing.T) {
	onSite(t, func(s *site) {
		s.up()
		pod := s.script("shell", corev1.RestartPolicyNever)
		main := &pod.Spec.Containers[0]
		main.Command, main.Stdin, main.TTY = []string{"sh"}, true, true
		s.apply(pod)
		s.awaitPhase("shell", corev1.PodRunning)
		for code, args := range [][]string{{"exec", "-it", "shell", "--", "sh"}, {"attach", "-it", "shell"}} {
			term := s.inTerminal(program(), args...)
			term.typeUntil("stty size", "24 80")
			term.resize(50, 132)
			term.typeUntil("stty size", "50 132")
			fmt.Fprintf(term, "echo last $((6*7)); exit %d\r", code+3)
			equal(s, args[0]+"'s exit code", <-term.ended, code+3)
			if !strings.Contains(term.screen.String(), "last 42") {
				s.Errorf("%s lost the last words:\n%s", args[0], &term.screen)
			}
		}
		s.awaitPhase("shell", corev1.PodFailed)
		equal(s, "the sessions", strings.Join(s.sessionsOf("shell"), ", "), "admin exec, admin attach")
		s.awaitSessionEnds("shell", "3", "4")
	})
}

func TestPortForwardCarriesBulkInFlatMemory(t *testing.T) {
	onSite(t, func(s *site) {
		s.up()
		pod := s.startService("echo", "nc -ll -p 7070 -e cat &", "echo listening")
		forward := s.background(program(), "port-forward", "echo", "17070:7070", "17071:9")
		forward.awaitOutput("17071 -> 9")
		echo := func(size int64) error {
			conn, err := net.Dial("tcp", "127.0.0.1:17070")
			if err != nil {
				return err
			}
			defer conn.Close()
			sent, received, written := sha256.New(), sha256.New(), make(chan struct{})
			go func() {
				defer close(written)
				_, _ = io.CopyN(io.MultiWriter(conn, sent), rand.NewChaCha8([32]byte{}), size) // The sums tell.
				_ = conn.(*net.TCPConn).CloseWrite()
			}()
			n, err := io.Copy(received, conn)
			<-written
			if err != nil || n != size || string(sent.Sum(nil)) != string(received.Sum(nil)) {
				return fmt.Errorf("%d of %d bytes came back (%w)", n, size, err)
			}
			return nil
		}
		until(s, func() error { return echo(1000) })
		wantFlat := s.watchMemory(map[string]int{
			"the controller": s.controller.command.Process.Pid, "the agent": s.agentOf(pod.Spec.NodeName).Pid,
			"the client": forward.command.Process.Pid,
		})
		testbed.Must(s, echo(bulk))
		wantFlat()

		// A port that nothing listens on fails that connection only.
		refused, err := net.Dial("tcp", "127.0.0.1:17071")
		testbed.Must(s, err)
		defer refused.Close()
		forward.awaitOutput("a connection to the port 9 failed")
		testbed.Must(s, echo(1000))
		equal(s, "the sessions", strings.Join(s.sessionsOf("echo"), ", "), "admin port-forward")
		s.run("delete", "pod", "echo").ok()
		forward.wait().exits(1, "has ended")
		s.awaitSessionEnds("echo", "PodEnded")
	})
}

func TestBulkOutputArrivesWholeInFlatMemory(t *testing.T) {
	onSite(t, func(s *site) {
		s.up("--config", s.write("config.yaml", "output: {maxPerPod: 256Mi}"))
		const line = "0123456789012345678901234567890123456789012345678\n"
		release := s.witness.hold("noisy")
		pod := s.script("noisy", corev1.RestartPolicyNever, s.witness.call("noisy"),
			fmt.Sprintf("yes %s | head -c %d", strings.TrimSpace(line), bulk), "echo end")
		// A second container keeps the cell, and so its agent's figures.
		pod.Spec.Containers = append(pod.Spec.Containers, corev1.Container{Name: "keep", Image: s.busybox(), Command: []string{"sleep", "600"}})
		s.apply(pod)
		pod = s.awaitPhase("noisy", corev1.PodRunning)
		wantFlat := s.watchMemory(map[string]int{
			"the controller": s.controller.command.Process.Pid, "the agent": s.agentOf(pod.Spec.NodeName).Pid,
		})
		release()
		s.runJob("meanwhile")
		s.awaitPod("noisy", "done", func(pod *corev1.Pod) bool { return pod.Status.ContainerStatuses[0].State.Terminated != nil })
		logs := s.run("logs", "noisy", "-c", "main").exits(0)
		if logs.stderr != "" || logs.stdout != strings.Repeat(line, bulk/len(line))+"end\n" {
			s.Errorf("got %d bytes, and: %s", len(logs.stdout), logs.stderr)
		}
		wantFlat()
	})
}

func TestTop(t *testing.T) {
	onSite(t, func(s *site) {
		testbed.NeedRoot(s)
		s.up()
		s.startService("idle")
		s.startService("busy", "head -c 30000000 /dev/zero >/dev/shm/ballast", "yes >/dev/null &")
		want := regexp.MustCompile(`^NAME +CPU\(cores\) +MEMORY\(bytes\)\nbusy +[1-9]\d*m +(29|3\d)Mi\nidle +\dm +\dMi\n$`)
		until(s, func() error {
			if table := s.run("top", "pods", "--sort-by", "memory").ok(); !want.MatchString(table) {
				return fmt.Errorf("top shows:\n%s", table)
			}
			return nil
		})
	})
}
