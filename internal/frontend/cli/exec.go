package cli

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	corev1 "k8s.io/api/core/v1"

	"github.com/cellactor/cellactor/client"
	"github.com/cellactor/cellactor/commands"
	"github.com/cellactor/cellactor/internal/kube/podspec"
)

// processOptions are what exec, attach, run and debug share.
type processOptions struct {
	target
	container         string
	stdin, tty, quiet bool
	// ownTerminal says that the container was made with a terminal, which then needs no input.
	ownTerminal bool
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
	var options client.ExecOptions
	var env []string
	cmd := &cobra.Command{
		Use:   "exec POD [-c CONTAINER] [-i] [-t] -- COMMAND [ARG...]",
		Short: "Run a command in a running container",
		Long: `Run a command in a running container, and exit with its code: 124 if it ran past
--timeout, 125 if cellactor failed, 126 if the command cannot be run, and 127 if it is
not found. The log records who ran which program.`,
		Example: `  cellactor exec web -- cat /etc/hosts
  cellactor exec -it web -c proxy -- sh
  cellactor exec box --workdir /src --env CI=true --timeout 10m -- make test
  tar c data | cellactor exec -i web -- tar x -C /srv`,
		Annotations:       map[string]string{passesCodeOn: ""},
		ValidArgsFunction: completeTarget(globals, &o.target),
		RunE: func(cmd *cobra.Command, args []string) error {
			if cmd.ArgsLenAtDash() != 1 || len(args) < 2 {
				return usageError(cmd, "name one pod, then --, then the command")
			}
			variables, err := parseEnv(env)
			if err != nil {
				return err
			}
			options.Env = map[string]string{}
			for _, variable := range variables {
				options.Env[variable.Name] = variable.Value
			}
			c, pod, container, err := o.find(cmd, globals, args[0])
			if err != nil {
				return err
			}
			defer o.watchUnreadInput(cmd)()
			err = o.connect(cmd, func(streams client.Streams) (int, error) {
				return c.ExecWith(cmd.Context(), client.TargetOf(pod), container.Name, args[1:], streams, options)
			})
			if errors.Is(err, client.ErrExecTimeout) {
				printError(cmd.ErrOrStderr(), fmt.Errorf("the command ran past its --timeout of %s, and was killed", options.Timeout))
				return exitError(exitTimedOut)
			}
			if code, is := startFailure(fmt.Sprint(err)); is {
				printError(cmd.ErrOrStderr(), err)
				return code
			}
			if commands.CodeOf(err) == commands.Conflict && client.PodStage(pod) == commands.StageKept {
				return fmt.Errorf("%w; to look at its files, run cellactor debug %s%s", err, pod.Name, namespaceWords(pod.Namespace))
			}
			return err
		},
	}
	o.addFlags(cmd)
	flags := cmd.Flags()
	flags.StringArrayVarP(&env, "env", "e", nil, "a variable, as NAME=VALUE; may be repeated")
	flags.StringVarP(&options.Workdir, "workdir", "w", "", "the directory to start in (default the container's)")
	flags.DurationVar(&options.Timeout, "timeout", 0, "kill the command after this long, and exit with 124")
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
		Annotations:       map[string]string{passesCodeOn: ""},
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
			defer o.watchUnreadInput(cmd)()
			return o.connect(cmd, func(streams client.Streams) (int, error) {
				return c.Attach(cmd.Context(), client.TargetOf(pod), container.Name, streams)
			})
		},
	}
	o.addFlags(cmd)
	return cmd
}

func (o *processOptions) note(cmd *cobra.Command, format string, args ...any) {
	fmt.Fprintln(o.notes(cmd), printable(fmt.Sprintf(format, args...)))
}

func (o *processOptions) notes(cmd *cobra.Command) io.Writer {
	if o.quiet {
		return io.Discard
	}
	return cmd.ErrOrStderr()
}

func (o *processOptions) find(cmd *cobra.Command, globals *Globals, name string) (*client.Client, *corev1.Pod, corev1.Container, error) {
	c, pod, err := o.onePod(cmd, globals, name)
	if err != nil {
		return nil, nil, corev1.Container{}, err
	}
	container, err := containerNamed(pod, chooseContainer(o.notes(cmd), pod, o.container))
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

// containerNames lists the init containers first, and the debug containers last.
func containerNames(pod *corev1.Pod) (names []string) {
	for _, container := range podspec.AllContainers(pod) {
		names = append(names, container.Name)
	}
	return names
}

// chooseContainer says which container it took if there was a choice, as kubectl does.
func chooseContainer(notes io.Writer, pod *corev1.Pod, asked string) string {
	chosen := cmp.Or(asked, pod.Annotations[defaultContainerAnnotation], pod.Spec.Containers[0].Name)
	if asked == "" && len(podspec.Containers(pod)) > 1 {
		fmt.Fprintf(notes, "Defaulted container %q out of: %s\n", chosen, strings.Join(containerNames(pod), ", "))
	}
	return chosen
}

func containerNamed(pod *corev1.Pod, name string) (corev1.Container, error) {
	names := containerNames(pod)
	if at := slices.Index(names, name); at >= 0 {
		return podspec.AllContainers(pod)[at], nil
	}
	return corev1.Container{}, fmt.Errorf("pod %q has no container %q; it has %s", pod.Name, name, strings.Join(names, ", "))
}
