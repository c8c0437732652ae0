package cli

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/cellactor/cellactor/actors/cronjob"
	"github.com/cellactor/cellactor/client"
	"github.com/cellactor/cellactor/commands"
	"github.com/cellactor/cellactor/events"
	"github.com/cellactor/cellactor/internal/kube/manifest"
)

// manualAnnotation is what kubectl puts on a Job that it makes from a CronJob.
const manualAnnotation = "cronjob.kubernetes.io/instantiate"

func newCreate(globals *Globals) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "create",
		Short: "Create a Job, a Secret or a ConfigMap without a manifest",
		Example: `  cellactor create job tonight --from cronjob/nightly
  cellactor create secret generic ci --from-file token=./token.txt`,
		RunE: needSubcommand,
	}
	cmd.AddCommand(newCreateJob(globals), newCreateSecret(globals), newCreateConfigMap(globals))
	return cmd
}

// createOptions are the flags of every create.
type createOptions struct {
	target
	dry    dryRun
	format string
}

func (o *createOptions) addFlags(cmd *cobra.Command) {
	addNamespaceFlag(cmd, &o.namespaceFlag)
	o.dry.addFlag(cmd)
	cmd.Flags().StringVarP(&o.format, "output", "o", "", "with --dry-run, print the manifest as json or yaml")
}

// meta checks the flags, and gives the metadata for the one name.
func (o *createOptions) meta(cmd *cobra.Command, names []string) (metav1.ObjectMeta, error) {
	switch {
	case len(names) != 1:
		return metav1.ObjectMeta{}, usageError(cmd, "give one name")
	case !slices.Contains([]string{"", formatJSON, formatYAML}, o.format):
		return metav1.ObjectMeta{}, usageError(cmd, "--output is json or yaml, not %q", o.format)
	case o.format != "" && o.dry == dryRunNone:
		return metav1.ObjectMeta{}, usageError(cmd, "--output needs --dry-run")
	}
	return metav1.ObjectMeta{Name: names[0], Namespace: o.namespaceFlag}, nil
}

type createJobOptions struct {
	createOptions
	image, from string
	wait        bool
}

func newCreateJob(globals *Globals) *cobra.Command {
	var o createJobOptions
	cmd := &cobra.Command{
		Use:   "job NAME (--from cronjob/NAME | --image IMAGE [-- COMMAND...]) [--wait]",
		Short: "Create a Job from a CronJob's template, or from an image",
		Long: `Create a Job. One that is made from a CronJob runs now and stands alone: the CronJob's
concurrencyPolicy and history limits do not count it. cellactor run --array has more flags.`,
		Example: `  cellactor create job tonight --from cronjob/nightly --wait
  cellactor create job hello --image alpine:3 -- echo hello`,
		RunE: func(cmd *cobra.Command, args []string) error {
			var command []string
			if dash := cmd.ArgsLenAtDash(); dash >= 0 {
				args, command = args[:dash], args[dash:]
			}
			meta, err := o.meta(cmd, args)
			switch {
			case err != nil:
				return err
			case (o.image == "") == (o.from == ""):
				return usageError(cmd, "give exactly one of --from and --image")
			case o.from != "" && len(command) > 0:
				return usageError(cmd, "--from takes the command from the CronJob")
			}
			return o.create(cmd, globals, meta, command)
		},
	}
	o.addFlags(cmd)
	cmd.Flags().StringVar(&o.from, "from", "", "the CronJob to copy, as `cronjob/NAME`")
	cmd.Flags().StringVar(&o.image, "image", "", "the image to run")
	cmd.Flags().BoolVar(&o.wait, "wait", false, "wait for the end, and exit with 1 if the Job fails")
	return cmd
}

func (o *createJobOptions) create(cmd *cobra.Command, globals *Globals, meta metav1.ObjectMeta, command []string) (err error) {
	alias, source, _ := strings.Cut(o.from, "/")
	if o.from != "" && (kindNamed(alias).Name != events.KindCronJob || source == "") {
		return usageError(cmd, "--from takes cronjob/NAME")
	}
	var c *client.Client
	if o.from != "" || o.dry != dryRunClient {
		if c, err = globals.connectToFollow(cmd); err != nil {
			return err
		}
	}
	job := &batchv1.Job{TypeMeta: resourceOf(events.KindJob).Type, ObjectMeta: meta}
	container := corev1.Container{Name: shortName(meta.Name), Image: o.image, Command: command}
	job.Spec.Template.Spec = corev1.PodSpec{RestartPolicy: corev1.RestartPolicyNever, Containers: []corev1.Container{container}}
	if o.from != "" {
		template, err := c.CronJob(cmd.Context(), commands.Get{Namespace: o.namespace(), Name: source})
		if err != nil {
			return err
		}
		job = cronjob.NewJob(template, meta.Name)
		metav1.SetMetaDataAnnotation(&job.ObjectMeta, manualAnnotation, "manual")
	}
	var reply commands.Reply
	if o.dry == dryRunClient {
		reply.Warnings, err = manifest.Sites{}.AdmitJob(job.DeepCopy(), manifest.AnyHost)
	} else {
		reply, err = createJob(cmd.Context(), c, job, o.dry == dryRunServer)
	}
	if err != nil {
		return err
	}
	if err := announceCreated(cmd, events.KindJob, job, reply, o.dry, o.format); err != nil || !o.wait || o.dry != dryRunNone {
		return err
	}
	return jobWaiter{cmd: cmd, client: c, condition: forFinished}.awaitAll(cmd.Context(), []commands.Get{repliedTo(reply)})
}

func createJob(ctx context.Context, c *client.Client, job *batchv1.Job, dry bool) (commands.Reply, error) {
	ctx, cancel := context.WithTimeout(ctx, commandTimeout)
	defer cancel()
	return c.CreateJob(ctx, job, client.WriteOptions{DryRun: dry})
}

// announceCreated prints the warnings, and then the manifest if there is a format.
func announceCreated(cmd *cobra.Command, k events.Kind, object metav1.Object, reply commands.Reply, dry dryRun, format string) error {
	for _, warning := range reply.Warnings {
		warn(cmd.ErrOrStderr(), "%s/%s: %s", k, object.GetName(), warning)
	}
	if format != "" {
		return encode(cmd.OutOrStdout(), format, object)
	}
	_, err := fmt.Fprintf(cmd.OutOrStdout(), "%s/%s created%s\n", k, object.GetName(), dry.suffix(reply))
	return err
}
