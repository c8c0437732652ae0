package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/google/uuid"
	"github.com/spf13/cobra"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"

	"github.com/cellactor/cellactor/client"
	"github.com/cellactor/cellactor/commands"
	"github.com/cellactor/cellactor/internal/kube/annotation"
	"github.com/cellactor/cellactor/internal/kube/manifest"
	"github.com/cellactor/cellactor/internal/kube/manifest/quantity"
	"github.com/cellactor/cellactor/internal/kube/podspec"
	"github.com/cellactor/cellactor/internal/system/lines"
)

type runOptions struct {
	namespace, image, labels, restart, pullPolicy, format string
	cpu, memory                                           string
	env, annotations                                      []string
	port                                                  int32
	command, wait, remove, spot                           bool
	dry                                                   dryRun
}

func newRun(globals *Globals) *cobra.Command {
	var o runOptions
	cmd := &cobra.Command{
		Use:   "run NAME --image IMAGE [--wait] [--command] [-- ARG...]",
		Short: "Run one container as a pod",
		Long: `Run one container as a pod. The words after -- replace the image's CMD, or with
--command its ENTRYPOINT. With --wait it prints the container's output and exits
with its code.`,
		Example: `  cellactor run web --image nginx:1.27
  cellactor run hello --image alpine:3 --wait -- echo hello
  cellactor run train --image trainer:2 --cpu 8 --memory 30Gi --spot
  cellactor run job --image alpine:3 --rm --env N=3 --command -- sh -c 'exit $N'`,
		RunE: func(cmd *cobra.Command, args []string) error {
			o.wait = o.wait || o.remove
			switch {
			case len(args) == 0 || cmd.ArgsLenAtDash() == 0:
				return usageError(cmd, "the pod needs a name")
			case o.image == "":
				return usageError(cmd, "--image is required")
			case !slices.Contains([]string{"", formatJSON, formatYAML}, o.format):
				return usageError(cmd, "--output is json or yaml, not %q", o.format)
			case o.format != "" && o.dry == dryRunNone:
				return usageError(cmd, "--output needs --dry-run")
			}
			pod, err := o.pod(args[0], args[1:])
			if err != nil {
				return err
			}
			return o.run(cmd, globals, pod)
		},
	}
	addNamespaceFlag(cmd, &o.namespace)
	o.dry.addFlag(cmd)
	flags := cmd.Flags()
	flags.StringVar(&o.image, "image", "", "the image to run")
	flags.BoolVar(&o.command, "command", false, "take the words after -- as the command, not as its arguments")
	flags.StringArrayVar(&o.env, "env", nil, "a variable, as NAME=VALUE; may be repeated")
	flags.StringVarP(&o.labels, "labels", "l", "", "the labels, as KEY=VALUE,... (default run=NAME)")
	flags.StringArrayVar(&o.annotations, "annotations", nil, "an annotation, as KEY=VALUE; may be repeated")
	flags.StringVar(&o.cpu, "cpu", "", "the CPUs to request, such as 500m or 4")
	flags.StringVar(&o.memory, "memory", "", "the memory to request, such as 512Mi or 8Gi")
	flags.BoolVar(&o.spot, "spot", false, "run on a spot instance")
	flags.Int32Var(&o.port, "port", 0, "a port that the container listens on")
	flags.StringVar(&o.restart, "restart", "", "Always, OnFailure or Never (default Always, and Never with --wait)")
	flags.StringVar(&o.pullPolicy, "image-pull-policy", "", "Always, IfNotPresent or Never (default Always for the tag latest)")
	flags.BoolVar(&o.wait, "wait", false, "print the output, and exit with the container's code")
	flags.BoolVar(&o.remove, "rm", false, "as --wait, and delete the pod afterwards")
	flags.StringVarP(&o.format, "output", "o", "", "with --dry-run, print the manifest as json or yaml")
	return cmd
}

func (o *runOptions) pod(name string, words []string) (*corev1.Pod, error) {
	// A pod's name may have dots and be long; a container's and a label's may not.
	short, _, _ := strings.Cut(name, ".")
	short = strings.TrimRight(short[:min(len(short), 63)], "-")

	container := corev1.Container{Name: short, Image: o.image, ImagePullPolicy: corev1.PullPolicy(o.pullPolicy), Args: words}
	if o.command {
		container.Command, container.Args = words, nil
	}
	if o.port != 0 {
		container.Ports = []corev1.ContainerPort{{ContainerPort: o.port}}
	}
	for _, entry := range o.env {
		key, value, found := strings.Cut(entry, "=")
		if !found {
			return nil, fmt.Errorf("--env takes NAME=VALUE, not %q", entry)
		}
		container.Env = append(container.Env, corev1.EnvVar{Name: key, Value: value})
	}
	var err error
	if container.Resources.Requests, err = o.requests(); err != nil {
		return nil, err
	}
	pod := &corev1.Pod{
		TypeMeta:   metav1.TypeMeta{APIVersion: "v1", Kind: "Pod"},
		ObjectMeta: metav1.ObjectMeta{Name: name, Namespace: o.namespace, Labels: labels.Set{"run": short}},
		Spec:       corev1.PodSpec{Containers: []corev1.Container{container}, RestartPolicy: corev1.RestartPolicy(o.restart)},
	}
	if o.wait {
		pod.Spec.RestartPolicy = cmp.Or(pod.Spec.RestartPolicy, corev1.RestartPolicyNever)
	}
	for _, entry := range o.annotations {
		key, value, found := strings.Cut(entry, "=")
		if !found {
			return nil, fmt.Errorf("--annotations takes KEY=VALUE, not %q", entry)
		}
		metav1.SetMetaDataAnnotation(&pod.ObjectMeta, key, value)
	}
	if o.spot {
		const key = annotation.LaunchTypeKey
		if other, set := pod.Annotations[key]; set {
			return nil, fmt.Errorf("--spot and --annotations %s=%s say the same thing twice; keep one", key, other)
		}
		metav1.SetMetaDataAnnotation(&pod.ObjectMeta, key, string(annotation.Spot))
	}
	if o.labels != "" {
		if pod.Labels, err = labels.ConvertSelectorToLabelsMap(o.labels); err != nil {
			return nil, fmt.Errorf("--labels takes KEY=VALUE,...: %w", err)
		}
	}
	return pod, nil
}

func (o *runOptions) requests() (corev1.ResourceList, error) {
	requests := corev1.ResourceList{}
	for name, text := range map[corev1.ResourceName]string{corev1.ResourceCPU: o.cpu, corev1.ResourceMemory: o.memory} {
		if text == "" {
			continue
		}
		amount, err := quantity.Parse(text)
		if err != nil {
			return nil, fmt.Errorf("--%s %q: %w", name, text, err)
		}
		requests[name] = amount
	}
	return requests, nil
}

func (o *runOptions) run(cmd *cobra.Command, globals *Globals, pod *corev1.Pod) error {
	warnings, err := manifest.Check(pod)
	if err != nil {
		return err
	}
	if o.dry == dryRunClient {
		for _, warning := range warnings {
			warn(cmd.ErrOrStderr(), "pod/%s: %s", pod.Name, warning)
		}
		return o.announce(cmd, pod, commands.Reply{})
	}
	c, err := globals.connectToFollow(cmd)
	if err != nil {
		return err
	}
	remove := o.remove && o.dry == dryRunNone
	if remove {
		// An interruption may come between the creation and its reply.
		pod.UID = types.UID(uuid.NewString())
	}
	created := client.TargetOf(pod)
	created.Namespace = cmp.Or(pod.Namespace, commands.DefaultNamespace)
	ctx, cancel := context.WithTimeout(cmd.Context(), commandTimeout)
	defer cancel()
	progress := NewProgress(cmd.ErrOrStderr())
	progress.Set("creating pod/%s", pod.Name)
	reply, err := c.CreatePod(ctx, pod, client.WriteOptions{DryRun: o.dry == dryRunServer})
	progress.Clear()
	if remove && errors.Is(err, context.Canceled) {
		return cmp.Or(removeAfterRun(cmd, c, created, true), err)
	}
	if err != nil {
		return err
	}
	for _, warning := range reply.Warnings {
		warn(cmd.ErrOrStderr(), "pod/%s: %s", pod.Name, warning)
	}
	if !o.wait || o.dry == dryRunServer {
		return o.announce(cmd, pod, reply)
	}

	created.UID = reply.UID
	warnIfEndless(cmd.ErrOrStderr(), pod)
	err = attend(cmd, c, created, pod.Spec.Containers[0].Name)
	cutShort := cmd.Context().Err() != nil || isClosedPipe(err)
	if remove {
		return cmp.Or(removeAfterRun(cmd, c, created, cutShort), err)
	}
	if errors.Is(err, context.Canceled) || isClosedPipe(err) {
		warn(cmd.ErrOrStderr(), "pod/%s goes on; stop it with cellactor delete pod %[1]s -n %s", created.Name, created.Namespace)
	}
	return err
}

func (o *runOptions) announce(cmd *cobra.Command, pod *corev1.Pod, reply commands.Reply) error {
	if o.format != "" {
		return encode(cmd.OutOrStdout(), o.format, pod)
	}
	_, err := fmt.Fprintf(cmd.OutOrStdout(), "pod/%s created%s\n", pod.Name, o.dry.suffix(reply))
	return err
}

// attend prints the container's output, and gives its code as an exitError.
func attend(cmd *cobra.Command, c *client.Client, pod commands.Get, container string) error {
	if _, err := awaitPhase(cmd, c, pod, hasStarted); err != nil {
		return err
	}
	output := c.Output(cmd.Context(), pod, client.OutputOptions{Container: container, Follow: true, AllRuns: true})
	if err := lines.Copy(output, cmd.OutOrStdout(), cmd.ErrOrStderr(), cmd.ErrOrStderr()); err != nil {
		return err
	}
	state, err := awaitPhase(cmd, c, pod, podspec.IsFinal)
	if err != nil || state.Phase == corev1.PodSucceeded {
		return err
	}
	code := state.ExitCodes[container]
	if code == 0 {
		return fmt.Errorf("pod/%s %s", pod.Name, failureOf(state))
	}
	// The output does not show why the container could not start, or was killed.
	if final, err := c.Pod(cmd.Context(), pod); err == nil {
		if final.Status.Reason != "" {
			printError(cmd.ErrOrStderr(), errors.New(joinDetails("pod/"+pod.Name+" failed", final.Status.Reason, final.Status.Message)))
			return exitError(code)
		}
		for _, status := range final.Status.ContainerStatuses {
			if ended := status.State.Terminated; ended != nil && ended.Reason != reasonError {
				printError(cmd.ErrOrStderr(), errors.New(joinDetails("pod/"+pod.Name+" failed", ended.Reason, ended.Message)))
			}
		}
	}
	return exitError(code)
}

func hasStarted(phase corev1.PodPhase) bool { return phase != corev1.PodPending }

// awaitPhase gives the pod's state once its phase is as wanted, or it is deleted.
func awaitPhase(cmd *cobra.Command, c *client.Client, pod commands.Get, wanted func(corev1.PodPhase) bool) (commands.PodState, error) {
	progress := NewProgress(cmd.ErrOrStderr())
	defer progress.Clear()
	var last commands.PodState
	troubles := newTroubles(cmd.ErrOrStderr(), progress)
	for state, err := range c.Track(cmd.Context(), pod) {
		last = state
		if err != nil || wanted(state.Phase) {
			return state, err
		}
		troubles.note(state)
		progress.Set("pod/%s %s", pod.Name, stageOf(state))
	}
	return last, nil
}

// removeAfterRun deletes the pod. If the run was cut short, it does not sit out
// the grace period.
func removeAfterRun(cmd *cobra.Command, c *client.Client, pod commands.Get, cutShort bool) error {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(cmd.Context()), commandTimeout)
	defer cancel()
	_, err := c.DeletePod(ctx, commands.Delete{Namespace: pod.Namespace, Name: pod.Name, UID: pod.UID})
	if code := commands.CodeOf(err); code == commands.NotFound || code == commands.Conflict {
		return nil
	}
	if err != nil || cutShort {
		return err
	}
	return awaitDeletion(cmd.Context(), cmd, c, []commands.Get{pod})
}
