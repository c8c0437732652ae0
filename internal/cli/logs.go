package cli

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"iter"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	corev1 "k8s.io/api/core/v1"

	"github.com/cellactor/cellactor/client"
	"github.com/cellactor/cellactor/commands"
	"github.com/cellactor/cellactor/events"
)

// defaultContainerAnnotation is kubectl's.
const defaultContainerAnnotation = "kubectl.kubernetes.io/default-container"

func newLogs(globals *Globals) *cobra.Command {
	var t target
	var options client.OutputOptions
	cmd := &cobra.Command{
		Use:   "logs POD [-c CONTAINER] [-f]",
		Short: "Print a container's output",
		Long: `Print the output of a container's latest run. It stays readable after the pod has
finished, and after it is deleted until its name is used again.`,
		Example: `  cellactor logs hello
  cellactor logs web -c proxy -f`,
		ValidArgsFunction: completeTarget(globals, &t),
		RunE: func(cmd *cobra.Command, args []string) error {
			if len(args) == 2 && options.Container == "" {
				args, options.Container = args[:1], args[1]
			}
			if len(args) != 1 {
				return usageError(cmd, "name one pod")
			}
			if !strings.Contains(args[0], "/") {
				args = []string{"pod", args[0]}
			}
			if err := t.parsePods(cmd, args); err != nil {
				return err
			}
			c, err := globals.connectToFollow(cmd)
			if err != nil {
				return err
			}
			return logs(cmd, c, commands.Get{Namespace: t.namespace(), Name: t.names[0]}, options)
		},
	}
	addNamespaceFlag(cmd, &t.namespaceFlag)
	cmd.Flags().StringVarP(&options.Container, "container", "c", "", "the container (default the first)")
	cmd.Flags().BoolVarP(&options.Follow, "follow", "f", false, "wait for the container to start, and print until it ends")
	return cmd
}

func logs(cmd *cobra.Command, c *client.Client, name commands.Get, options client.OutputOptions) error {
	pod, err := latestPod(cmd.Context(), c, name)
	if err != nil {
		return err
	}
	if client.PodStage(pod) == commands.StageDeleted {
		warn(cmd.ErrOrStderr(), "pod/%s has been deleted", pod.Name)
	}
	var names []string
	for _, container := range pod.Spec.Containers {
		names = append(names, container.Name)
	}
	if options.Container == "" {
		options.Container = cmp.Or(pod.Annotations[defaultContainerAnnotation], names[0])
		if len(names) > 1 {
			fmt.Fprintf(cmd.ErrOrStderr(), "Defaulted container %q out of: %s\n", options.Container, strings.Join(names, ", "))
		}
	}
	if !slices.Contains(names, options.Container) {
		return fmt.Errorf("pod %q has no container %q; it has %s", pod.Name, options.Container, strings.Join(names, ", "))
	}
	if options.Follow && len(names) == 1 {
		if _, err := awaitPhase(cmd, c, identify(pod), hasStarted); err != nil {
			return err
		}
	}
	return copyOutput(c.Output(cmd.Context(), identify(pod), options), cmd.OutOrStdout(), cmd.OutOrStdout(), cmd.ErrOrStderr())
}

// latestPod finds a deleted pod too, through the UID that the log has for its name.
func latestPod(ctx context.Context, c *client.Client, name commands.Get) (*corev1.Pod, error) {
	pod, notFound := c.Pod(ctx, name)
	if commands.CodeOf(notFound) != commands.NotFound {
		return pod, notFound
	}
	for commit, err := range c.Log(ctx, client.LogOptions{Entity: events.PodKey(name.Namespace, name.Name)}) {
		if err != nil {
			return nil, err
		}
		name.UID = commit.UID
	}
	if name.UID == "" {
		return nil, notFound
	}
	return c.Pod(ctx, name)
}

// copyOutput passes a container's bytes on as they are, and tells of cuts on notes.
func copyOutput(output iter.Seq2[client.Output, error], stdout, stderr, notes io.Writer) error {
	for piece, err := range output {
		if err != nil {
			return err
		}
		if piece.Cut > 0 {
			fmt.Fprintf(notes, "[cellactor: %d bytes of output were cut here, at the size or age limit]\n", piece.Cut)
		}
		w := stdout
		if piece.Stderr {
			w = stderr
		}
		if _, err := w.Write(piece.Data); err != nil {
			return err
		}
	}
	return nil
}
