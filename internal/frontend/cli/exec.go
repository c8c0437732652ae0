package cli

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"os"
	"os/signal"
	"slices"
	"strings"
	"syscall"

	"github.com/spf13/cobra"
	"golang.org/x/term"
	corev1 "k8s.io/api/core/v1"

	"github.com/cellactor/cellactor/client"
	"github.com/cellactor/cellactor/commands"
	"github.com/cellactor/cellactor/internal/kube/podspec"
)

// processOptions are what exec and attach share.
type processOptions struct {
	target
	container         string
	stdin, tty, quiet bool
}

func (o *processOptions) addFlags(cmd *cobra.Command) {
	addNamespaceFlag(cmd, &o.namespaceFlag)
	flags := cmd.Flags()
	flags.StringVarP(&o.container, "container", "c", "", "the container (default the first)")
	flags.BoolVarP(&o.stdin, "stdin", "i", false, "pass standard input on")
	flags.BoolVarP(&o.tty, "tty", "t", false, "use a terminal; needs --stdin")
	flags.BoolVarP(&o.quiet, "quiet", "q", false, "print only what the process does")
}

func newExec(globals *Globals) *cobra.Command {
	var o processOptions
	cmd := &cobra.Command{
		Use:   "exec POD [-c CONTAINER] [-i] [-t] -- COMMAND [ARG...]",
		Short: "Run a command in a running container",
		Long:  "Run a command in a running container, and exit with its code. The log records who ran which program.",
		Example: `  cellactor exec web -- cat /etc/hosts
  cellactor exec -it web -c proxy -- sh
  tar c data | cellactor exec -i web -- tar x -C /srv`,
		ValidArgsFunction: completeTarget(globals, &o.target),
		RunE: func(cmd *cobra.Command, args []string) error {
			if cmd.ArgsLenAtDash() != 1 || len(args) < 2 {
				return usageError(cmd, "name one pod, then --, then the command")
			}
			c, pod, container, err := o.find(cmd, globals, args[0])
			if err != nil {
				return err
			}
			return o.connect(cmd, func(streams client.Streams) (int, error) {
				return c.Exec(cmd.Context(), client.TargetOf(pod), container.Name, args[1:], streams)
			})
		},
	}
	o.addFlags(cmd)
	return cmd
}

func newAttach(globals *Globals) *cobra.Command {
	var o processOptions
	cmd := &cobra.Command{
		Use:   "attach POD [-c CONTAINER] [-i] [-t]",
		Short: "Join a running container's own process",
		Long: `Join a running container's own process from now on, and exit with its code when
it ends. For input the container needs stdin: true, and for a terminal tty: true.
The end of the input ends the attach, unless the container has stdinOnce: true.`,
		Example: `  cellactor attach web
  cellactor attach -it shell`,
		ValidArgsFunction: completeTarget(globals, &o.target),
		RunE: func(cmd *cobra.Command, args []string) error {
			if len(args) != 1 {
				return usageError(cmd, "name one pod")
			}
			c, pod, container, err := o.find(cmd, globals, args[0])
			if err != nil {
				return err
			}
			if o.stdin && !container.Stdin {
				o.note(cmd, "Input is not passed on - container %s lacks stdin: true", container.Name)
				o.stdin = false
			}
			if o.tty && !container.TTY {
				o.note(cmd, "Unable to use a TTY - container %s did not allocate one", container.Name)
			}
			o.tty = container.TTY && o.stdin
			if o.tty {
				o.note(cmd, "If you don't see a command prompt, try pressing enter.")
			}
			return o.connect(cmd, func(streams client.Streams) (int, error) {
				return c.Attach(cmd.Context(), client.TargetOf(pod), container.Name, streams)
			})
		},
	}
	o.addFlags(cmd)
	return cmd
}

func (o *processOptions) note(cmd *cobra.Command, format string, args ...any) {
	if !o.quiet {
		fmt.Fprintf(cmd.ErrOrStderr(), format+"\n", args...)
	}
}

func (o *processOptions) find(cmd *cobra.Command, globals *Globals, name string) (*client.Client, *corev1.Pod, corev1.Container, error) {
	c, pod, err := o.onePod(cmd, globals, name)
	if err != nil {
		return nil, nil, corev1.Container{}, err
	}
	notes := cmd.ErrOrStderr()
	if o.quiet {
		notes = io.Discard
	}
	container, err := containerNamed(pod, chooseContainer(notes, pod, o.container))
	return c, pod, container, err
}

// onePod takes NAME or pod/NAME.
func (t *target) onePod(cmd *cobra.Command, globals *Globals, name string) (*client.Client, *corev1.Pod, error) {
	if !strings.Contains(name, "/") {
		name = "pod/" + name
	}
	if err := t.parsePods(cmd, []string{name}); err != nil {
		return nil, nil, err
	}
	c, err := globals.Connect(cmd.Context())
	if err != nil {
		return nil, nil, err
	}
	pod, err := c.Pod(cmd.Context(), t.named()[0])
	return c, pod, err
}

// containerNames lists the init containers first.
func containerNames(pod *corev1.Pod) (names []string) {
	for _, container := range podspec.Containers(pod) {
		names = append(names, container.Name)
	}
	return names
}

// chooseContainer says which container it took if there was a choice, as kubectl does.
func chooseContainer(notes io.Writer, pod *corev1.Pod, asked string) string {
	chosen := cmp.Or(asked, pod.Annotations[defaultContainerAnnotation], pod.Spec.Containers[0].Name)
	if names := containerNames(pod); asked == "" && len(names) > 1 {
		fmt.Fprintf(notes, "Defaulted container %q out of: %s\n", chosen, strings.Join(names, ", "))
	}
	return chosen
}

func containerNamed(pod *corev1.Pod, name string) (corev1.Container, error) {
	names := containerNames(pod)
	if at := slices.Index(names, name); at >= 0 {
		return podspec.Containers(pod)[at], nil
	}
	return corev1.Container{}, fmt.Errorf("pod %q has no container %q; it has %s", pod.Name, name, strings.Join(names, ", "))
}

// connect joins a process to this program's streams, and gives its exit code as an exitError.
func (o *processOptions) connect(cmd *cobra.Command, run func(client.Streams) (int, error)) error {
	streams := client.Streams{Stdout: cmd.OutOrStdout(), Stderr: cmd.ErrOrStderr()}
	if o.stdin {
		streams.Stdin = cmd.InOrStdin()
	}
	switch terminal := int(os.Stdin.Fd()); {
	case !o.tty:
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
