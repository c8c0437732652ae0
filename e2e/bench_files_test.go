//go:build e2e && linux

package e2e

import (
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"testing"
	"time"

	"github.com/prometheus/procfs"
	corev1 "k8s.io/api/core/v1"

	"github.com/cellactor/cellactor/internal/dev/testbed"
)

const maxGrowthMiB = 150

// BenchmarkTransfers takes files into a local cell and out again, and fails if they change or a process grows too much.
func BenchmarkTransfers(b *testing.B) {
	for _, load := range []struct {
		name        string
		count, size int64
	}{{"one file of 2 GiB", 1, 2 << 30}, {"50,000 files of 4 KiB", 50_000, 4 << 10}} {
		b.Run(load.name, func(b *testing.B) {
			s := newSite(b)
			for i := range load.count {
				s.noise(fmt.Sprintf("in/%d/%d", i/250, i), load.size)
			}
			timed := func(name string, step func()) {
				syscall.Sync() // The last step's writes would otherwise count against this one.
				began := time.Now()
				step()
				b.ReportMetric(float64(load.count*load.size)/1e6/time.Since(began).Seconds(), name+"-MB/s")
			}
			timed("tar", s.tarOverLoopback)
			for name, growth := range s.measureTransfers(timed) {
				b.ReportMetric(growth, name+"-grows-MiB")
				if growth >= maxGrowthMiB {
					b.Errorf("the %s grows by %.0f MiB", name, growth)
				}
			}
			equal(b, "what came out", s.fingerprint("out/in"), s.fingerprint("in"))
		})
	}
}

func (s *site) tarOverLoopback() {
	listener, err := net.ListenTCP("tcp4", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
	testbed.Must(s, err)
	defer listener.Close()
	near, err := net.DialTCP("tcp4", nil, listener.Addr().(*net.TCPAddr))
	testbed.Must(s, err)
	defer near.Close()
	far, err := listener.AcceptTCP()
	testbed.Must(s, err)
	defer far.Close()
	sending, nearErr := near.File()
	receiving, farErr := far.File()
	testbed.Must(s, errors.Join(nearErr, farErr, os.Mkdir(filepath.Join(s.home, "tar"), 0o755)))
	send, receive := exec.Command("tar", "-c", "-C", s.home, "in"), exec.Command("tar", "-x", "-C", filepath.Join(s.home, "tar"))
	send.Stdout, receive.Stdin = sending, receiving
	testbed.Must(s, receive.Start())
	testbed.Must(s, errors.Join(send.Run(), near.CloseWrite(), receive.Wait(), sending.Close(), receiving.Close()))
}

// measureTransfers gives how far each process's resident memory has risen at its peak, in MiB.
func (s *site) measureTransfers(timed func(name string, step func())) map[string]float64 {
	memory := func(pid int) (now, peak float64) {
		process, err := procfs.NewProc(pid)
		testbed.Must(s, err)
		status, err := process.NewStatus()
		testbed.Must(s, err)
		return float64(status.VmRSS) / (1 << 20), float64(status.VmHWM) / (1 << 20)
	}
	// The peak is sampled, because the kernel's count for a child starts at that of its parent.
	client := func(args ...string) (peak float64) {
		p := s.background(s.program, args...)
		for process, _ := procfs.NewProc(p.command.Process.Pid); p.running(); time.Sleep(10 * time.Millisecond) {
			status, _ := process.NewStatus() // It may have just ended.
			peak = max(peak, float64(status.VmHWM)/(1<<20))
		}
		p.wait().ok()
		return peak
	}
	s.up("--config", s.write("config.yaml", "warmPools: [{count: 1, images: ['"+s.busybox()+"']}]"))
	agent, controller := s.agentOf(s.awaitIdle(1)[0]).Pid, s.controller.command.Process.Pid
	idleAgent, _ := memory(agent)
	idleController, _ := memory(controller)
	idleClient, clientPeak := client("get", "pods"), 0.0

	timed("upload", func() { clientPeak = client("upload", "big", "in") })
	// The pod fails and keeps its cell, so that the agent is still there to be measured.
	pod := s.copier("job")
	pod.Spec.Containers[0].Command[2] = "until [ -e /go ]; do usleep 10000; done; exit 1"
	timed("fill", func() {
		s.apply(annotated(pod, "artifacts", "/in", "keep-on-failure", "10m"))
		client("wait", "--for=condition=Ready", "pod/job", "--timeout", "10m")
	})
	timed("save", func() {
		s.run("exec", "job", "--", "touch", "/go")
		client("wait", "--for=jsonpath={.status.phase}="+string(corev1.PodFailed), "pod/job", "--timeout", "10m")
	})
	timed("download", func() { clientPeak = max(clientPeak, client("artifacts", "get", "job", "-o", "out")) })
	_, agentPeak := memory(agent)
	_, controllerPeak := memory(controller)
	return map[string]float64{"controller": controllerPeak - idleController, "agent": agentPeak - idleAgent, "client": clientPeak - idleClient}
}
