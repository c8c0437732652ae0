//go:build e2e && linux

package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"sync"
	"testing"
	"time"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	specs "github.com/opencontainers/runtime-spec/specs-go"
	corev1 "k8s.io/api/core/v1"

	"github.com/cellactor/cellactor/internal/dev/testbed"
)

const (
	containersARound = 10
	// idleFor lets the cells pull their image, and send a few heartbeats.
	idleFor = 10 * time.Second
)

// BenchmarkAgainstPodman starts one real container at a time, from an image that is there, always with the same runc.
func BenchmarkAgainstPodman(b *testing.B) {
	testbed.NeedRoot(b)
	var ours, podman, runc, agent, private, listing []float64
	for range *benchRounds {
		stage(b, "cellactor", func(b *testing.B) {
			d := &driver{site: newSite(b)}
			d.pod = d.realPod
			d.start(warm("local", containersARound, strconv.Quote(d.busybox())))
			d.awaitIdleCells(containersARound)
			time.Sleep(idleFor)
			for _, node := range decode[corev1.NodeList](b, d.run("get", "nodes", "-o", "json").ok()).Items {
				pid := d.agentOf(node.Name).Pid
				agent, private = append(agent, mebibytesOf(resident, pid)), append(private, mebibytesOf(anonymous, pid))
			}
			ours = append(ours, median(oneByOne(b, d, "pod", containersARound)))
			listing = append(listing, inTurn(containersARound, func(int) { d.run("get", "pods").ok("pod-0") })...)
		})
		stage(b, "podman", func(b *testing.B) { podman = append(podman, median(newBareSite(b).timePodman())) })
		stage(b, "runc", func(b *testing.B) { runc = append(runc, median(newBareSite(b).timeRunc())) })
	}
	board := newScoreboard(b, "cellactor", "peer")
	board.compare("a real container, and podman kube play: ms", ours, podman, atMost(1.0/3))
	board.compare("a real container, and runc run: ms", ours, runc, atMost(3))
	board.state("an idle agent: MiB", median(agent), atMost(30))
	board.state("an idle agent: anonymous MiB", median(private), untargeted)
	board.state("cellactor get pods: ms", median(listing), atMost(100))
}

func (s *site) realPod(name string) *corev1.Pod {
	pod := benchPod(name)
	pod.Spec.Containers[0].Image, pod.Spec.TerminationGracePeriodSeconds = s.busybox(), new(int64(0))
	return pod
}

const manyJobs, jobsAtOnce = 200, 8

// BenchmarkAgainstPodmanRun times whole commands that run a container to its exit code and remove it. Each of ours gets a new cell.
func BenchmarkAgainstPodmanRun(b *testing.B) {
	testbed.NeedRoot(b)
	var ours, theirs jobFigures
	for range *benchRounds {
		stage(b, "cellactor", func(b *testing.B) {
			s := newSite(b)
			s.up()
			ours.note(func() { s.run("run", "--rm", "--image", s.busybox(), "--command", "--", "true").ok() })
		})
		stage(b, "podman", func(b *testing.B) {
			s := newBareSite(b)
			podman := s.preparePodman()
			theirs.note(func() { podman("run", "--rm", "--entrypoint", "true", s.busybox()) })
		})
	}
	board := newScoreboard(b, "cellactor", "podman")
	board.compare("from run to the exit code: ms", ours.single, theirs.single, atMost(1))
	board.compare(fmt.Sprintf("%d jobs, %d at a time: jobs a second", manyJobs, jobsAtOnce), ours.rate, theirs.rate, atLeast(1.5))
}

// jobFigures has one of each for each round.
type jobFigures struct{ single, rate []float64 }

func (f *jobFigures) note(job func()) {
	job() // The first pulls the image, or makes the network.
	f.single = append(f.single, median(inTurn(containersARound, func(int) { job() })))
	began := time.Now()
	var lanes sync.WaitGroup
	for range jobsAtOnce {
		lanes.Go(func() { inTurn(manyJobs/jobsAtOnce, func(int) { job() }) })
	}
	lanes.Wait()
	f.rate = append(f.rate, manyJobs/time.Since(began).Seconds())
}

func (s *site) timePodman() []float64 {
	podman := s.preparePodman()
	play := func(i int) { podman("kube", "play", s.write("pod.json", encode(s, s.realPod(fmt.Sprint("pod-", i))))) }
	play(containersARound) // The first makes the network.
	return inTurn(containersARound, play)
}

// preparePodman gives a podman with a store of its own, which has the images.
func (s *site) preparePodman() func(args ...string) {
	testbed.NeedProgram(s, "podman")
	pause := s.registry.Push(s, "pause:1", testbed.Image(s, v1.Config{Entrypoint: []string{"/bin/busybox", "sleep", "100000"}},
		testbed.Layer(s, testbed.Dir("bin", 0o755), testbed.File("bin/busybox", 0o755, string(s.busyboxProgram())))))
	s.env = append(s.env, "CONTAINERS_CONF="+s.write("containers.conf", fmt.Sprintf(`
[containers]
default_ulimits = []
[network]
network_backend = "netavark"
network_config_dir = %q
[engine]
runtime = "runc"
cgroup_manager = "cgroupfs"
events_logger = "none"
infra_image = %q
`, filepath.Join(s.home, "networks"), pause)))
	// Its run directory has a limit on its length.
	run, err := os.MkdirTemp("/tmp", "podman-")
	testbed.Must(s, err)
	podman := func(args ...string) {
		s.Helper()
		start(s, s.command("podman",
			append([]string{"--root", filepath.Join(s.home, "podman"), "--runroot", run, "--tmpdir", run + "/tmp"}, args...)...)).wait().ok()
	}
	s.Cleanup(func() {
		podman("pod", "rm", "--all", "--force", "--time", "0")
		podman("system", "reset", "--force")
		// It leaves its tables, in the network namespace that the benchmarks have made.
		start(s, s.command("nft", "flush", "ruleset")).wait().ok()
		testbed.Must(s, os.RemoveAll(run))
	})
	podman("pull", "--tls-verify=false", s.busybox(), pause)
	return podman
}

// timeRunc runs true, with no network, in a root that is ready.
func (s *site) timeRunc() []float64 {
	runc := func(args ...string) {
		start(s, s.command("runc", append([]string{"--root", filepath.Join(s.home, "runc")}, args...)...)).wait().ok()
	}
	testbed.Must(s, os.Mkdir(filepath.Join(s.home, "rootfs"), 0o755))
	testbed.Must(s, os.WriteFile(filepath.Join(s.home, "rootfs", "true"), s.busyboxProgram(), 0o755))
	runc("spec")
	text, err := os.ReadFile(filepath.Join(s.home, "config.json"))
	testbed.Must(s, err)
	spec := decode[specs.Spec](s, string(text))
	spec.Process.Args, spec.Process.Terminal = []string{"/true"}, false
	s.write("config.json", encode(s, spec))
	return inTurn(containersARound, func(i int) { runc("run", fmt.Sprint("bench-", os.Getpid(), "-", i)) })
}

func (s *site) busyboxProgram() []byte {
	program, err := os.ReadFile(testbed.NeedProgram(s, "busybox"))
	testbed.Must(s, err)
	return program
}
