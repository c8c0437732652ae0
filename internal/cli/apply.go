package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/spf13/cobra"
	corev1 "k8s.io/api/core/v1"

	"github.com/cellactor/cellactor/client"
	"github.com/cellactor/cellactor/commands"
	"github.com/cellactor/cellactor/events"
	"github.com/cellactor/cellactor/internal/manifest"
)

// commandTimeout outlasts the default grace period of a pod whose name is wanted.
const commandTimeout = time.Minute

// A dryRun is the value of --dry-run.
type dryRun string

const (
	dryRunNone   dryRun = "none"
	dryRunClient dryRun = "client"
	dryRunServer dryRun = "server"
)

func (d *dryRun) addFlag(cmd *cobra.Command) {
	*d = dryRunNone
	cmd.Flags().Var(d, "dry-run", `check and change nothing; "client" needs no controller`)
	cmd.Flags().Lookup("dry-run").NoOptDefVal = string(dryRunServer)
}

func (d *dryRun) String() string { return string(*d) }
func (d *dryRun) Type() string   { return "string" }

func (d *dryRun) Set(text string) error {
	if *d = dryRun(text); !slices.Contains([]dryRun{dryRunNone, dryRunClient, dryRunServer}, *d) {
		return errors.New("must be none, client or server")
	}
	return nil
}

func (d *dryRun) suffix() string {
	if *d == dryRunNone {
		return ""
	}
	return " (dry run)"
}

func newApply(globals *Globals) *cobra.Command {
	var paths []string
	var namespace string
	var dry dryRun
	cmd := &cobra.Command{
		Use:   "apply -f FILE|DIR|-",
		Short: "Create pods from manifests, or update them",
		Long: `Create each pod, or update it if it exists. Only labels and annotations can change.
All the pods are checked first; if one is refused, none is sent.`,
		Example: `  cellactor apply -f pod.yaml
  cellactor apply -f jobs/ --dry-run
  kubectl get pod web -o yaml | cellactor apply -f -`,
		RunE: func(cmd *cobra.Command, args []string) error {
			if len(paths) == 0 || len(args) > 0 {
				return usageError(cmd, "put -f before each manifest")
			}
			inputs, err := readInputs(cmd, paths, namespace)
			if err != nil {
				return err
			}
			return apply(cmd, globals, inputs, dry)
		},
	}
	addFilenameFlag(cmd, &paths)
	addNamespaceFlag(cmd, &namespace)
	dry.addFlag(cmd)
	return cmd
}

// A sender carries out, or only tries, the creation or update of one pod.
type sender func(*corev1.Pod) (verb string, reply commands.Reply, err error)

func apply(cmd *cobra.Command, globals *Globals, inputs []input, dry dryRun) error {
	progress := NewProgress(cmd.ErrOrStderr())
	announce := func(in input, verb string, reply commands.Reply) {
		progress.Clear()
		name := cmp.Or(reply.Name, in.pod.Name, in.pod.GenerateName)
		for _, warning := range slices.Concat(in.warnings, reply.Warnings) {
			warn(cmd.ErrOrStderr(), "pod/%s: %s", name, warning)
		}
		fmt.Fprintf(cmd.OutOrStdout(), "pod/%s %s%s\n", name, verb, dry.suffix())
	}
	pass := func(doing string, send sender, done func(input, string, commands.Reply)) error {
		var failures []error
		for i, in := range inputs {
			progress.Set("%s pod/%s (%d of %d)", doing, in.pod.Name, i+1, len(inputs))
			verb, reply, err := send(in.pod)
			if err == nil {
				done(in, verb, reply)
				continue
			}
			failures = append(failures, in.blame(err))
			if code := commands.CodeOf(err); code == "" || code == commands.Unavailable {
				break // The rest would fare no better.
			}
		}
		progress.Clear()
		return cmp.Or(cmd.Context().Err(), report(cmd.ErrOrStderr(), failures))
	}
	quiet := func(input, string, commands.Reply) {}

	if dry == dryRunClient {
		return pass("checking", localCheck(), announce)
	}
	if err := pass("checking", localCheck(), quiet); err != nil {
		return err
	}
	c, err := globals.Connect(cmd.Context())
	if err != nil {
		return err
	}
	trial := createOrUpdate(cmd.Context(), c, client.WriteOptions{DryRun: true})
	if dry == dryRunServer {
		return pass("checking", trial, announce)
	}
	if len(inputs) > 1 {
		if err := pass("checking", trial, quiet); err != nil {
			return err
		}
	}
	return pass("applying", createOrUpdate(cmd.Context(), c, client.WriteOptions{}), announce)
}

func localCheck() sender {
	seen := map[events.Key]bool{}
	return func(pod *corev1.Pod) (string, commands.Reply, error) {
		key := events.PodKey(pod.Namespace, pod.Name)
		if seen[key] && pod.Name != "" {
			return "", commands.Reply{}, commands.RefuseField("metadata.name", "an earlier manifest has the same name")
		}
		seen[key] = true
		warnings, err := manifest.Check(pod)
		return "created", commands.Reply{Warnings: warnings}, err
	}
}

func createOrUpdate(ctx context.Context, c *client.Client, options client.WriteOptions) sender {
	return func(pod *corev1.Pod) (string, commands.Reply, error) {
		ctx, cancel := context.WithTimeout(ctx, commandTimeout)
		defer cancel()
		verb := "created"
		reply, err := c.CreatePod(ctx, pod, options)
		if commands.CodeOf(err) == commands.AlreadyExists && pod.Name != "" {
			verb = "configured"
			reply, err = c.UpdatePod(ctx, pod, options)
		}
		if commands.CodeOf(err) == commands.NotFound { // It was deleted in between.
			verb = "created"
			reply, err = c.CreatePod(ctx, pod, options)
		}
		if reply.Unchanged {
			verb = "unchanged"
		}
		return verb, reply, err
	}
}
