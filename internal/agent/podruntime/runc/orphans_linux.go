package runc

import (
	"os"
	"strings"
	"sync"

	"github.com/prometheus/procfs"
	"golang.org/x/sys/unix"
)

// A runc that fails, as when a container ends during an exec, may leave a half-started process to this one.
// Nobody would wait for that orphan, and its container could then never end.

// owned has the processes that somebody is going to wait for.
var owned = ownedProcesses{pids: map[int]bool{}, pidFiles: map[string]bool{}}

type ownedProcesses struct {
	mu   sync.Mutex
	pids map[int]bool
	// pidFiles are those of the calls under way. runc writes one before it exits, and so before its process falls to this one.
	pidFiles map[string]bool
}

// expect holds until done is called.
func (o *ownedProcesses) expect(pidFile string) (done func()) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.pidFiles[pidFile] = true
	return func() {
		o.mu.Lock()
		defer o.mu.Unlock()
		delete(o.pidFiles, pidFile)
	}
}

func (o *ownedProcesses) add(pid int) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.pids[pid] = true
}

func (o *ownedProcesses) remove(pid int) {
	o.mu.Lock()
	defer o.mu.Unlock()
	delete(o.pids, pid)
}

// reapOrphans ends the children that are still a part of runc's start-up, and that nobody owns.
func (o *ownedProcesses) reapOrphans() {
	o.mu.Lock()
	defer o.mu.Unlock()
	processes, _ := procfs.AllProcs() // Without /proc, runc has started nothing.
	for _, process := range processes {
		stat, err := process.Stat()
		if err != nil || stat.PPID != os.Getpid() || !strings.HasPrefix(stat.Comm, "runc:[") || o.has(process.PID) {
			continue
		}
		o.pids[process.PID] = true
		_ = unix.Kill(process.PID, unix.SIGKILL) // It is a child, so it exists until it is waited for.
		go func() {
			defer o.remove(process.PID)
			if orphan, err := os.FindProcess(process.PID); err == nil {
				_, _ = orphan.Wait() // Its exit code says nothing.
			}
		}()
	}
}

func (o *ownedProcesses) has(pid int) bool {
	for pidFile := range o.pidFiles {
		if written, err := readPID(pidFile); err == nil && written == pid {
			return true
		}
	}
	return o.pids[pid]
}
