package local

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/google/nftables"
	"github.com/vishvananda/netlink"
	corev1 "k8s.io/api/core/v1"

	"github.com/cellactor/cellactor/events"
	"github.com/cellactor/cellactor/internal/agent/podruntime"
	"github.com/cellactor/cellactor/internal/api/files"
	"github.com/cellactor/cellactor/internal/api/output"
	"github.com/cellactor/cellactor/internal/api/workload"
	"github.com/cellactor/cellactor/internal/dev/testbed"
	"github.com/cellactor/cellactor/internal/kube/kubelet"
	"github.com/cellactor/cellactor/internal/kube/podspec"
)

// The test binary also stands in for the agent and for the controller.
func TestMain(m *testing.M) {
	var err error
	switch args := slices.Concat(os.Args[1:], []string{""}); args[0] {
	case "agent":
		err = actAsAgent(args[2])
	case "dying-trial":
		go dieOnceLinked()
		err = actAsAgent(args[2])
	case "controller":
		err = actAsController(site(args[1]), args[2], args[3])
	default:
		os.Exit(testbed.Isolate(m))
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

// A site is a directory with a provider's files, the pod that its agents run if
// there is one, and a journal for each agent.
type site string

func (s site) path(name string) string { return filepath.Join(string(s), name) }

func (s site) options(cluster string) Options {
	self, _ := os.Executable()
	return Options{
		Dir: s.path("cells"), Images: s.path("images"), ClusterID: cluster, Command: []string{self, "agent"},
		AgentConfig: func(m events.Machine) ([]byte, error) { return []byte(s.path(m.ID + ".journal")), nil },
	}
}

// open gives a provider whose cells end with the test.
func (s site) open(t *testing.T, options Options) *Provider {
	t.Helper()
	p, err := New(options)
	testbed.Must(t, err)
	t.Cleanup(func() {
		machines, err := p.List(context.Background())
		testbed.Must(t, err)
		for _, m := range machines {
			testbed.Must(t, p.Terminate(context.Background(), m.ID))
		}
	})
	return p
}

func (s site) setPod(t *testing.T, containers ...corev1.Container) {
	t.Helper()
	s.setSpec(t, corev1.PodSpec{Containers: containers})
}

func (s site) setSpec(t *testing.T, spec corev1.PodSpec) {
	t.Helper()
	spec.RestartPolicy, spec.Hostname = corev1.RestartPolicyNever, "pod"
	spec.Volumes = append(spec.Volumes, corev1.Volume{
		Name: "work", VolumeSource: corev1.VolumeSource{EmptyDir: &corev1.EmptyDirVolumeSource{}},
	})
	text, err := json.Marshal(spec)
	testbed.Must(t, err)
	testbed.Must(t, os.WriteFile(s.path("pod.json"), text, 0o644))
}

// awaitJournal gives an agent's journal once it holds every part.
func (s site) awaitJournal(t *testing.T, id string, parts ...string) (text string) {
	t.Helper()
	defer func() {
		if t.Failed() {
			t.Logf("journal:\n%s\nlog:\n%s", text, logTail(s.path("cells/"+id)))
		}
	}()
	for _, part := range parts {
		testbed.Eventually(t, id+" writes "+part, func() bool {
			content, _ := os.ReadFile(s.path(id + ".journal"))
			text = string(content)
			if !strings.Contains(text, part) && strings.Contains(text, "Error\n") {
				t.Fatalf("a container failed before %q", part)
			}
			return strings.Contains(text, part)
		})
	}
	return text
}

func (s site) agentPID(t *testing.T, id string) (pid int) {
	t.Helper()
	_, err := fmt.Sscanf(s.awaitJournal(t, id, "boot"), "boot %d", &pid)
	testbed.Must(t, err)
	return pid
}

// A journal is an Observer that writes lines to a file.
type journal struct{ *os.File }

func (j journal) Status(_ events.Claim, status workload.Status) {
	if c := podspec.Condition(status.PodStatus, kubelet.LoopbackOnly); c.Status == corev1.ConditionTrue {
		// The lines of the pod's output must stay together, so this has a file of its own.
		_ = os.WriteFile(filepath.Join(filepath.Dir(j.Name()), "loopback-only"), []byte(c.Message), 0o644) // A test waits for it.
	}
	for _, c := range status.ContainerStatuses {
		if waiting := c.State.Waiting; waiting != nil {
			fmt.Fprintf(j, "%s waits: %s: %s\n", c.Name, waiting.Reason, waiting.Message)
		} else if ended := c.State.Terminated; ended != nil {
			fmt.Fprintf(j, "%s ended: %s%s\n", c.Name, ended.Message, ended.Reason)
		}
	}
}

func (j journal) Output(_ context.Context, _ events.Claim, chunk output.Chunk) error {
	_, err := j.Write(chunk.Data)
	return err
}

func (journal) Values(ctx context.Context, _ events.Claim, _ events.Key, _ uint64) (workload.Values, error) {
	<-ctx.Done()
	return workload.Values{}, ctx.Err()
}

func actAsAgent(dir string) error {
	inside, err := Enter(dir)
	if err != nil {
		return err
	}
	path, err := os.ReadFile(filepath.Join(dir, ConfigFile))
	if err != nil {
		return err
	}
	file, err := os.OpenFile(string(path), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o644)
	if err != nil {
		return err
	}
	fmt.Fprintln(file, "boot", inside.HostPID)
	if spec, err := os.ReadFile(filepath.Join(dir, "../../pod.json")); err == nil {
		w := workload.Workload{Claim: events.Claim{Pod: "pod"}, Pod: &corev1.Pod{}}
		if limit, err := os.ReadFile(filepath.Join(dir, "../../max-processes")); err == nil {
			w.MaxProcesses, _ = strconv.ParseInt(string(limit), 10, 64)
		}
		if err := json.Unmarshal(spec, &w.Pod.Spec); err != nil {
			return err
		}
		inside.Runtime.Observer = journal{file}
		runtime, err := podruntime.New(inside.Runtime)
		if err != nil {
			return err
		}
		if err := runtime.Start(context.Background(), w); err != nil {
			return err
		}
	}
	time.Sleep(5 * testbed.Timeout) // it does not outlive a test that crashed for long
	return nil
}

func actAsController(s site, verb, id string) error {
	p, err := New(s.options("test"))
	if err != nil {
		return err
	}
	switch verb {
	case "launch":
		machines, err := p.Launch(context.Background(), id, events.Shape{}, 1)
		if err == nil {
			fmt.Print(machines[0].ID)
		}
		return err
	case "terminate":
		return p.Terminate(context.Background(), id)
	default:
		fmt.Printf("%+v\n%+v\n", Diagnose(context.Background(), p.options.Command), p.Traits())
		return nil
	}
}

// A footprint is what a cell has on the machine.
type footprint struct {
	dir       string
	record    record
	processes []process
}

func (s site) footprint(t *testing.T, id string) footprint {
	t.Helper()
	f := footprint{dir: s.path("cells/" + id)}
	var err error
	f.record, err = readRecord(f.dir)
	testbed.Must(t, err)
	for pids := []int{f.record.Agent.PID}; len(pids) > 0; pids = pids[1:] {
		if p, err := identify(pids[0]); err == nil {
			f.processes = append(f.processes, *p)
			pids = append(pids, childrenOf(pids[0])...)
		}
	}
	return f
}

func childrenOf(parent int) (pids []int) {
	paths, _ := filepath.Glob("/proc/[0-9]*/status")
	for _, path := range paths {
		var pid int
		status, _ := os.ReadFile(path)
		if _, err := fmt.Sscanf(path, "/proc/%d/", &pid); err == nil && strings.Contains(string(status), fmt.Sprintf("\nPPid:\t%d\n", parent)) {
			pids = append(pids, pid)
		}
	}
	return pids
}

func (f footprint) wantNoProcess(t *testing.T) {
	t.Helper()
	if len(f.processes) < 2 {
		t.Errorf("the cell had only the processes %v", f.processes)
	}
	for _, p := range f.processes {
		if dead, err := p.dead(); !dead {
			t.Errorf("process %d is left (%v)", p.PID, err)
		}
	}
}

func (f footprint) wantNothingLeft(t *testing.T) {
	t.Helper()
	f.wantNoProcess(t)
	for _, dir := range append([]string{f.dir}, f.record.Cgroup.Dirs...) {
		if _, err := os.Stat(dir); err == nil {
			t.Errorf("%s is left", dir)
		}
	}
	links, err := netlink.LinkList()
	testbed.Must(t, err)
	for _, link := range links {
		if strings.HasPrefix(link.Attrs().Name, "cellactor") {
			t.Errorf("link %s is left", link.Attrs().Name)
		}
	}
	if tables, err := new(nftables.Conn).ListTables(); err != nil || len(tables) > 0 {
		t.Errorf("firewall tables are left: %v, %v", tables, err)
	}
	if mounts, _ := os.ReadFile("/proc/self/mountinfo"); strings.Contains(string(mounts), f.dir) {
		t.Errorf("mounts are left:\n%s", mounts)
	}
}

func (journal) Files(context.Context, events.Claim, files.Request) (files.Response, error) {
	return files.Response{}, errors.New("this test has no file store")
}
