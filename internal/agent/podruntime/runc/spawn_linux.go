package runc

import (
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"time"

	"golang.org/x/sys/unix"
)

// stdio is runc's own, which the process inherits. nil is /dev/null.
type stdio struct{ in, out, err *os.File }

// spawn has runc start a process and leave it to this one. dir takes the call's files.
func (c *Container) spawn(dir string, streams Streams, command ...string) (_ *Process, err error) {
	p := &Process{terminal: streams.Terminal}
	var theirs stdio
	defer func() {
		closeAll(theirs.in, theirs.out, theirs.err)
		if err != nil {
			p.Close()
			owned.reapOrphans()
		}
	}()
	pidFile := filepath.Join(dir, "pid")
	defer owned.expect(pidFile)()
	args := slices.Concat(command, []string{"--detach", "--pid-file", pidFile})
	var console *consoleSocket
	if streams.Terminal {
		if console, err = listenForConsole(dir); err != nil {
			return nil, err
		}
		defer console.close()
		args = append(args, "--console-socket", console.Addr().String())
	} else if err := p.makePipes(streams, &theirs); err != nil {
		return nil, err
	}

	if err := c.runc(dir, theirs, append(args, c.id)...); err != nil {
		return nil, err
	}
	if p.process, err = findProcess(pidFile); err != nil {
		return nil, err
	}
	if streams.Terminal {
		if p.stdout, err = console.receive(); err != nil {
			p.KillGroup()
			_, _ = p.Wait()
			return nil, fmt.Errorf("take over the terminal: %w", err)
		}
		p.stdin = p.stdout
	}
	return p, nil
}

func findProcess(pidFile string) (*os.Process, error) {
	pid, err := readPID(pidFile)
	if err != nil {
		return nil, err
	}
	owned.add(pid)
	return os.FindProcess(pid)
}

func readPID(pidFile string) (int, error) {
	text, err := os.ReadFile(pidFile)
	if err != nil {
		return 0, err
	}
	return strconv.Atoi(string(text))
}

func (p *Process) makePipes(streams Streams, theirs *stdio) error {
	var failures [3]error
	if streams.Stdin {
		theirs.in, p.stdin, failures[0] = pipe(0o644)
	}
	if streams.Output {
		p.stdout, theirs.out, failures[1] = pipe(0o622)
		p.stderr, theirs.err, failures[2] = pipe(0o622)
	}
	return errors.Join(failures[:]...)
}

// pipe can be opened again under /dev by whichever user a container becomes.
func pipe(mode os.FileMode) (r, w *os.File, err error) {
	if r, w, err = os.Pipe(); err != nil {
		return nil, nil, err
	}
	return r, w, w.Chmod(mode)
}

// A consoleSocket is where runc hands over a terminal that it has made.
type consoleSocket struct {
	*net.UnixListener
	dir *os.File
}

func listenForConsole(path string) (*consoleSocket, error) {
	dir, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	// The directory's own path may be too long for a socket.
	listener, err := net.ListenUnix("unix", &net.UnixAddr{Name: fmt.Sprintf("/proc/%d/fd/%d/console", os.Getpid(), dir.Fd())})
	if err != nil {
		return nil, errors.Join(err, dir.Close())
	}
	return &consoleSocket{listener, dir}, nil
}

func (s *consoleSocket) close() {
	s.Close()
	s.dir.Close()
}

// receive follows runc's exit, so the terminal is already waiting.
func (s *consoleSocket) receive() (*os.File, error) {
	if err := s.SetDeadline(time.Now().Add(callTimeout)); err != nil {
		return nil, err
	}
	conn, err := s.AcceptUnix()
	if err != nil {
		return nil, err
	}
	defer conn.Close()
	rights := make([]byte, unix.CmsgSpace(4))
	_, length, _, _, err := conn.ReadMsgUnix(make([]byte, unix.PathMax), rights)
	if err != nil {
		return nil, err
	}
	messages, err := unix.ParseSocketControlMessage(rights[:length])
	if err != nil || len(messages) != 1 {
		return nil, errors.Join(errors.New("runc sent none"), err)
	}
	fds, err := unix.ParseUnixRights(&messages[0])
	if err != nil {
		return nil, err
	}
	if err := unix.SetNonblock(fds[0], true); err != nil {
		return nil, errors.Join(err, unix.Close(fds[0]))
	}
	return os.NewFile(uintptr(fds[0]), "terminal"), nil
}
