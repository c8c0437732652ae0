package runc

import (
	"errors"
	"io"
	"os"
	"sync/atomic"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

const (
	// linger is how long output is awaited after a process's end, from children
	// that it has left behind.
	linger = time.Second
	// maxPipeBytes is the most that a pipe or a terminal can hold.
	maxPipeBytes = 1 << 20
	endOfInput   = "\x04"
)

// Streams say what a process is connected to. What is not asked for is /dev/null.
type Streams struct {
	Stdin, Output bool
	// Terminal stands for all three, and starts with the size, if that is not zero.
	Terminal      bool
	Width, Height uint16
}

// A Process is a container's first process, or one that was run beside it.
type Process struct {
	process *os.Process
	ended   atomic.Bool
	// A terminal is both stdin and stdout.
	stdin, stdout, stderr *os.File
	terminal              bool
}

// PID is the process's ID in this process's namespace.
func (p *Process) PID() int { return p.process.Pid }

// Signal signals the process, unless it has ended.
func (p *Process) Signal(signal unix.Signal) { _ = p.process.Signal(signal) }

// KillGroup kills the process and its process group, unless it has ended.
func (p *Process) KillGroup() {
	if !p.ended.Load() {
		_ = unix.Kill(-p.process.Pid, unix.SIGKILL) // runc has made it a session's leader
		p.Signal(unix.SIGKILL)
	}
}

// Wait gives the exit code, as a shell would. It must be called without delay: a
// container cannot end while one of its processes is not waited for.
func (p *Process) Wait() (int, error) {
	code, err := p.Reap()
	for _, file := range []*os.File{p.stdout, p.stderr} {
		_ = file.SetReadDeadline(time.Now().Add(linger)) // fails if there is no such stream
	}
	return code, err
}

// Reap is Wait, but leaves the output open for as long as the process's children have it.
func (p *Process) Reap() (int, error) {
	defer owned.remove(p.PID())
	state, err := p.process.Wait()
	p.ended.Store(true)
	if err != nil {
		return 0, err
	}
	if status := state.Sys().(syscall.WaitStatus); status.Signaled() {
		return 128 + int(status.Signal()), nil
	}
	return state.ExitCode(), nil
}

// Write writes to the process's standard input.
func (p *Process) Write(data []byte) (int, error) { return p.stdin.Write(data) }

// EndInput ends the standard input, as far as a terminal's can be.
func (p *Process) EndInput() {
	if p.terminal {
		_, _ = p.stdin.WriteString(endOfInput) // fails if nobody is left to read it
	} else {
		p.stdin.Close()
	}
}

// Resize sets the size of the terminal, if there is one.
func (p *Process) Resize(width, height uint16) {
	if p.terminal && width > 0 && height > 0 {
		control(p.stdout, func(fd int) { _ = unix.IoctlSetWinsize(fd, unix.TIOCSWINSZ, &unix.Winsize{Col: width, Row: height}) })
	}
}

// Output gives standard output and standard error, and must be called once. They
// end soon after the process, but not before all that it wrote has been read.
func (p *Process) Output() (stdout, stderr io.Reader) {
	return &outlet{file: p.stdout, left: maxPipeBytes}, &outlet{file: p.stderr, left: maxPipeBytes}
}

// LastingOutput is Output, but goes on after the process's end for as long as its children keep writing.
func (p *Process) LastingOutput() (stdout, stderr io.Reader) {
	return &outlet{p.stdout, maxPipeBytes, &p.ended}, &outlet{p.stderr, maxPipeBytes, &p.ended}
}

// Close closes the streams, which ends reads and writes that are under way.
func (p *Process) Close() { closeAll(p.stdin, p.stdout, p.stderr) }

type outlet struct {
	file *os.File
	// left bounds what is read after the deadline.
	left int
	// renew, if set, says when each read gets a deadline of its own.
	renew *atomic.Bool
}

func (o *outlet) Read(buffer []byte) (int, error) {
	if o.renew != nil && o.renew.Load() {
		_ = o.file.SetReadDeadline(time.Now().Add(linger)) // fails if there is no such stream
	}
	n, err := o.file.Read(buffer)
	if errors.Is(err, os.ErrDeadlineExceeded) && o.left > 0 {
		control(o.file, func(fd int) { n, _ = unix.Read(fd, buffer) })
		o.left -= n
	}
	if n > 0 {
		return n, nil
	}
	return 0, io.EOF // a terminal ends with EIO
}

// control runs f on the file's descriptor, unless the file is closed.
func control(file *os.File, f func(fd int)) {
	if raw, err := file.SyscallConn(); err == nil {
		_ = raw.Control(func(fd uintptr) { f(int(fd)) })
	}
}

func closeAll(files ...*os.File) {
	for _, file := range files {
		file.Close()
	}
}
