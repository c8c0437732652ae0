package cli

import (
	"context"
	"io"
	"io/fs"
	"os"
	"os/signal"
	"runtime"
	"syscall"

	"github.com/spf13/cobra"
	"golang.org/x/sys/unix"
	"golang.org/x/term"
	corev1 "k8s.io/api/core/v1"

	"github.com/cellactor/cellactor/client"
	"github.com/cellactor/cellactor/commands"
)

// equip gives a new container the input and the terminal that the flags ask for. Piped input
// gets no terminal, which would echo it and change its bytes.
func (o *processOptions) equip(cmd *cobra.Command, container *corev1.Container) {
	if o.tty && o.stdin && !term.IsTerminal(int(os.Stdin.Fd())) {
		o.note(cmd, "Unable to use a TTY - input is not a terminal")
		o.tty = false
	}
	o.ownTerminal = o.tty
	container.Stdin, container.StdinOnce, container.TTY = o.stdin, o.stdin, o.tty
}

// connect joins a process to this program's streams, and gives its exit code as an exitError.
func (o *processOptions) connect(cmd *cobra.Command, run func(client.Streams) (int, error)) error {
	streams := client.Streams{Stdout: cmd.OutOrStdout(), Stderr: cmd.ErrOrStderr()}
	if o.stdin {
		streams.Stdin = cmd.InOrStdin()
	}
	switch terminal := int(os.Stdin.Fd()); {
	case !o.tty:
	case !o.stdin && o.ownTerminal:
		streams.TTY, streams.Size = true, sizeOf(int(os.Stdout.Fd()))
	case !o.stdin || !term.IsTerminal(terminal):
		o.note(cmd, "Unable to use a TTY - input is not a terminal, or --stdin is not set")
	default:
		before, err := term.MakeRaw(terminal)
		if err != nil {
			return err
		}
		defer func() { _ = term.Restore(terminal, before) }()
		ctx, stop := context.WithCancel(cmd.Context())
		defer stop()
		streams.TTY = true
		streams.Resize = resizes(ctx, terminal)
		streams.Size = sizeOf(terminal)
	}
	code, err := run(streams)
	if err != nil || code == 0 {
		return err
	}
	return exitError(code)
}

// sizeOf gives a zero size if the terminal does not say.
func sizeOf(terminal int) commands.WindowSize {
	width, height, _ := term.GetSize(terminal)
	return commands.WindowSize{Width: uint16(width), Height: uint16(height)}
}

func resizes(ctx context.Context, terminal int) <-chan commands.WindowSize {
	sizes, changed := make(chan commands.WindowSize), make(chan os.Signal, 1)
	signal.Notify(changed, syscall.SIGWINCH)
	go func() {
		defer signal.Stop(changed)
		for {
			select {
			case <-changed:
			case <-ctx.Done():
				return
			}
			select {
			case sizes <- sizeOf(terminal):
			case <-ctx.Done():
			}
		}
	}()
	return sizes
}

// goesOn says what becomes of a new container that the user has left.
func (o *processOptions) goesOn() string {
	if o.stdin && !o.tty {
		return "is killed if its input was cut short, and otherwise goes on"
	}
	return "goes on"
}

// watchUnreadInput warns once of input that is not passed on: now, or at lookAgain, since a slow writer's comes later.
func (o *processOptions) watchUnreadInput(cmd *cobra.Command) (lookAgain func()) {
	settled := o.stdin || cmd.Flags().Changed("stdin")
	look := func() {
		if !settled && hasUnreadInput() {
			settled = true
			warn(cmd.ErrOrStderr(), "standard input has data, which the container does not get; pass it on with -i, or say --stdin=false")
		}
	}
	look()
	return look
}

// hasUnreadInput reports whether bytes wait on standard input. It takes none, since they may be
// for a loop around this program, and it does not wait, since a CI runner's pipe never ends.
func hasUnreadInput() bool {
	info, err := os.Stdin.Stat()
	switch {
	case err != nil:
	case info.Mode().IsRegular():
		at, err := os.Stdin.Seek(0, io.SeekCurrent)
		return err == nil && at < info.Size()
	case info.Mode()&fs.ModeSocket != 0:
		n, _, err := unix.Recvfrom(unix.Stdin, make([]byte, 1), unix.MSG_PEEK|unix.MSG_DONTWAIT)
		return err == nil && n > 0
	case info.Mode()&fs.ModeNamedPipe != 0 && runtime.GOOS == "darwin":
		return info.Size() > 0 // There, poll also calls a pipe readable that has ended.
	case info.Mode()&fs.ModeNamedPipe != 0:
		polled := []unix.PollFd{{Fd: int32(unix.Stdin), Events: unix.POLLIN}}
		_, err := unix.Poll(polled, 0)
		return err == nil && polled[0].Revents&unix.POLLIN != 0
	}
	return false
}
