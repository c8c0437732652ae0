package local

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"strings"

	"golang.org/x/sys/unix"
)

// A process is named in a way that no later one with its ID can match.
type process struct {
	PID int `json:"pid"`
	// Born is the ID of the machine's boot, and the clock tick of the process's start.
	Born string `json:"born"`
}

func identify(pid int) (*process, error) {
	boot, err := os.ReadFile("/proc/sys/kernel/random/boot_id")
	if err != nil {
		return nil, err
	}
	stat, err := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid))
	if err != nil {
		return nil, err
	}
	// Fields are counted from after the program's name, which may hold anything.
	const startTime = 19
	fields := strings.Fields(string(stat[bytes.LastIndexByte(stat, ')')+1:]))
	if len(fields) <= startTime {
		return nil, fmt.Errorf("/proc/%d/stat is cut short: %w", pid, unix.ESRCH)
	}
	return &process{PID: pid, Born: strings.TrimSpace(string(boot)) + "/" + fields[startTime]}, nil
}

// with calls f with a pidfd, unless the process has been reaped.
func (p process) with(f func(pidfd int) error) error {
	pidfd, err := unix.PidfdOpen(p.PID, 0)
	if errors.Is(err, unix.ESRCH) || errors.Is(err, unix.EINVAL) || errors.Is(err, unix.ENOENT) {
		return nil // the ID is free, or is a thread's
	} else if err != nil {
		return os.NewSyscallError("pidfd_open", err)
	}
	defer unix.Close(pidfd)
	switch holder, err := identify(p.PID); {
	case errors.Is(err, fs.ErrNotExist) || errors.Is(err, unix.ESRCH):
		return nil
	case err != nil || *holder != p:
		return err
	}
	return f(pidfd)
}

// dead is true of the first process of a PID namespace only when all the others
// are dead too.
func (p process) dead() (bool, error) {
	dead := true
	err := p.with(func(pidfd int) (err error) {
		dead, err = exits(pidfd, 0)
		return err
	})
	return dead && err == nil, err
}

// kill returns once the process is dead.
func (p process) kill(ctx context.Context) error {
	return p.with(func(pidfd int) error {
		if err := unix.PidfdSendSignal(pidfd, unix.SIGKILL, nil, 0); err != nil && !errors.Is(err, unix.ESRCH) {
			return fmt.Errorf("kill the agent, process %d: %w", p.PID, err)
		}
		for ctx.Err() == nil {
			// The timeout is only for a look at ctx.
			if dead, err := exits(pidfd, 200); dead || err != nil {
				return err
			}
		}
		return fmt.Errorf("wait for the agent, process %d, to die: %w", p.PID, ctx.Err())
	})
}

func exits(pidfd, withinMilliseconds int) (bool, error) {
	for {
		ready, err := unix.Poll([]unix.PollFd{{Fd: int32(pidfd), Events: unix.POLLIN}}, withinMilliseconds)
		if !errors.Is(err, unix.EINTR) {
			return ready > 0, os.NewSyscallError("poll", err)
		}
	}
}
