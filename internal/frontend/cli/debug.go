package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/rand"

	"github.com/cellactor/cellactor/client"
	"github.com/cellactor/cellactor/commands"
	"github.com/cellactor/cellactor/internal/kube/podspec"
)

// targetRoot is where a debug container finds its target's files.
const targetRoot = "/target"

type debugOptions struct {
	processOptions
	name, image, pullPolicy string
	env                     []string
}

func newDebug(globals *Globals) *cobra.Command {
	var o debugOptions
	cmd := &cobra.Command{
		Use:   "debug POD [--image IMAGE] [--target CONTAINER] [-i] [-t] [-- COMMAND [ARG...]]",
		Short: "Start a container beside a running or kept pod, with its files in reach",
		Long: `Start a container beside a pod that runs, or whose cell is kept after a failure. It has the
target container's files at /target, and starts in the target's workingDir there. It shares
the pod's network, and sees the target's processes.

With no command it is an interactive sh. It exits with the command's code, or with 125 if
cellactor failed.`,
		Example: `  cellactor debug build
  cellactor debug web --image busybox:1 -it -- sh
  cellactor debug build -- cat /target/tmp/test.log`,
		Annotations:       map[string]string{passesCodeOn: ""},
		ValidArgsFunction: completeTarget(globals, &o.target),
		RunE: func(cmd *cobra.Command, args []string) error {
			if dash := cmd.ArgsLenAtDash(); dash != 1 && (dash >= 0 || len(args) != 1) {
				return usageError(cmd, "name one pod, then --, then the command")
			}
			c, pod, target, err := o.find(cmd, globals, args[0])
			if err != nil {
				return err
			}
			container, err := o.beside(cmd, target, args[1:])
			if err != nil {
				return err
			}
			return o.debug(cmd, c, client.TargetOf(pod), container)
		},
	}
	addNamespaceFlag(cmd, &o.namespaceFlag)
	flags := cmd.Flags()
	flags.StringVar(&o.image, "image", "", "the image to run (default the target's)")
	flags.StringVar(&o.pullPolicy, "image-pull-policy", "", pullPolicyUsage)
	flags.StringVar(&o.container, "target", "", "the container to look into (default the first)")
	flags.StringVarP(&o.name, "container", "c", "", "a name for the new container (default debugger-XXXXX)")
	flags.StringArrayVarP(&o.env, "env", "e", nil, "a variable, as NAME=VALUE; may be repeated")
	flags.BoolVarP(&o.stdin, "stdin", "i", false, "pass standard input on")
	flags.BoolVarP(&o.tty, "tty", "t", false, "give the container a terminal")
	flags.BoolVarP(&o.quiet, "quiet", "q", false, "print only what the process does")
	return cmd
}

func (o *debugOptions) beside(cmd *cobra.Command, target corev1.Container, command []string) (_ corev1.EphemeralContainer, err error) {
	const randomLetters = 5
	container := corev1.Container{
		Name: cmp.Or(o.name, "debugger-"+rand.String(randomLetters)), Image: cmp.Or(o.image, target.Image), Command: command,
		ImagePullPolicy: corev1.PullPolicy(o.pullPolicy), WorkingDir: path.Join(targetRoot, path.Clean("/"+target.WorkingDir)),
	}
	if container.Image == target.Image && o.pullPolicy == "" {
		container.ImagePullPolicy = corev1.PullIfNotPresent // The tag may have moved on since the target started.
	}
	if len(command) == 0 {
		container.Command = []string{"sh"}
		o.stdin, o.tty = true, o.tty || isTerminal(os.Stdin) && !cmd.Flags().Changed("tty")
	}
	o.equip(cmd, &container)
	container.Env, err = parseEnv(o.env)
	common := corev1.EphemeralContainerCommon(container)
	return corev1.EphemeralContainer{EphemeralContainerCommon: common, TargetContainerName: target.Name}, err
}

func (o *debugOptions) debug(cmd *cobra.Command, c *client.Client, pod commands.Get, container corev1.EphemeralContainer) error {
	ctx := cmd.Context()
	// The controller would take an equal container for a repeat, and run nothing.
	if now, err := c.Pod(ctx, pod); err != nil || podspec.HasContainer(now, container.Name) {
		return cmp.Or(err, fmt.Errorf("pod %q already has a container %q", pod.Name, container.Name))
	}
	reply, err := c.DebugPod(ctx, commands.Debug{Namespace: pod.Namespace, Name: pod.Name, UID: pod.UID, Container: container})
	if err != nil {
		return err
	}
	for _, warning := range reply.Warnings {
		warn(cmd.ErrOrStderr(), "pod/%s: %s", pod.Name, warning)
	}
	cmd.SetContext(client.Patiently(ctx))
	defer o.watchUnreadInput(cmd)()
	err = o.attend(cmd, c, pod, container)
	if _, ended := errors.AsType[exitError](err); err != nil && !ended && (ctx.Err() != nil || isClosedPipe(err)) {
		warn(cmd.ErrOrStderr(), "the container %s %s; reach it with cellactor attach %s%s -c %[1]s",
			container.Name, o.goesOn(), pod.Name, namespaceWords(pod.Namespace))
	}
	return err
}

// attend passes the new container's streams on, and gives its code as an exitError.
func (o *debugOptions) attend(cmd *cobra.Command, c *client.Client, pod commands.Get, container corev1.EphemeralContainer) error {
	ctx := cmd.Context()
	if err := awaitDebugger(cmd, c, pod, container.Name); err != nil {
		return err
	}
	if o.tty {
		o.note(cmd, "This is the container %s. The files of %s are at %s.", container.Name, container.TargetContainerName, targetRoot)
	}
	err := o.connect(cmd, func(streams client.Streams) (int, error) { return c.AttachFromStart(ctx, pod, container.Name, streams) })
	if _, failed := errors.AsType[exitError](err); failed {
		// The output does not show why the container could not start, or was killed.
		if state, _ := debuggerState(ctx, c, pod, container.Name); state.Terminated != nil && state.Terminated.Reason != reasonError {
			printError(cmd.ErrOrStderr(), errors.New(joinDetails(container.Name+" failed", state.Terminated.Reason, state.Terminated.Message)))
			return exitOf(state.Terminated)
		}
	}
	return err
}

// awaitDebugger returns once the container has started, or cannot.
func awaitDebugger(cmd *cobra.Command, c *client.Client, pod commands.Get, name string) error {
	progress := NewProgress(cmd.ErrOrStderr())
	defer progress.Clear()
	troubles := newTroubles(cmd.ErrOrStderr(), progress)
	progress.Set("starting %s", name)
	for now, err := range c.Track(cmd.Context(), pod) {
		if err != nil {
			return err
		}
		state, err := debuggerState(cmd.Context(), c, pod, name)
		switch waiting := state.Waiting; {
		case err != nil || state.Running != nil || state.Terminated != nil:
			return err
		case !slices.Contains([]commands.Stage{commands.StageStarting, commands.StageRunning, commands.StageKept}, now.Stage):
			return fmt.Errorf("pod/%s left its cell before %s could start", pod.Name, name)
		case waiting == nil:
		case lacksImage(waiting.Reason, waiting.Message) || strings.HasPrefix(waiting.Reason, "CreateContainer"):
			return errors.New(joinDetails(name+" cannot start", waiting.Reason, waiting.Message))
		default:
			now.Reason, now.Message = waiting.Reason, waiting.Message
			troubles.note(now)
			progress.Set("%s", joinDetails("starting "+name, waiting.Reason, waiting.Message))
		}
	}
	return fmt.Errorf("pod/%s was deleted", pod.Name)
}

func debuggerState(ctx context.Context, c *client.Client, pod commands.Get, name string) (corev1.ContainerState, error) {
	now, err := c.Pod(ctx, pod)
	if err != nil {
		return corev1.ContainerState{}, err
	}
	for _, status := range now.Status.EphemeralContainerStatuses {
		if status.Name == name {
			return status.State, nil
		}
	}
	return corev1.ContainerState{}, nil
}
