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

func (d *dryRun) suffix(reply commands.Reply) string {
	switch {
	case *d == dryRunNone:
		return ""
	case reply.Cell != nil:
		return " (dry run): " + printable(reply.Cell.String())
	}
	return " (dry run)"
}

func newApply(globals *Globals) *cobra.Command {
	var paths []string
	var namespace string
	var dry dryRun
	cmd := &cobra.Command{
		Use:   "apply -f FILE|DIR|-",
		Short: "Create pods, daemon sets, secrets and config maps from manifests, or update them",
		Long: `Create each object, or update it if it exists. Of a pod, only what Kubernetes lets
change can. All the objects are checked first; if one is refused, none is sent.
Secrets and config maps go first, then daemon sets, then pods.`,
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

// A sender carries out, or only tries, the creation or update of one object.
type sender func(input) (verb string, reply commands.Reply, err error)

func apply(cmd *cobra.Command, globals *Globals, inputs []input, dry dryRun) error {
	order := map[events.Kind]int{events.KindDaemonSet: 1, events.KindPod: 2}
	slices.SortStableFunc(inputs, func(a, b input) int { return cmp.Compare(order[a.kind], order[b.kind]) })
	progress := NewProgress(cmd.ErrOrStderr())
	announce := func(in input, verb string, reply commands.Reply) {
		progress.Clear()
		name := cmp.Or(reply.Name, in.meta.Name, in.meta.GenerateName)
		for _, warning := range slices.Concat(in.warnings, reply.Warnings) {
			warn(cmd.ErrOrStderr(), "%s/%s: %s", in.kind, name, warning)
		}
		fmt.Fprintf(cmd.OutOrStdout(), "%s/%s %s%s\n", in.kind, name, verb, dry.suffix(reply))
	}
	pass := func(doing string, send sender, done func(input, string, commands.Reply)) error {
		var failures []error
		for i, in := range inputs {
			progress.Set("%s %s/%s (%d of %d)", doing, in.kind, in.meta.Name, i+1, len(inputs))
			verb, reply, err := send(in)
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
	return func(in input) (string, commands.Reply, error) {
		key := events.Key{Kind: in.kind, Namespace: in.meta.Namespace, Name: in.meta.Name}
		if seen[key] && key.Name != "" {
			return "", commands.Reply{}, commands.RefuseField("metadata.name", "an earlier manifest has the same name")
		}
		seen[key] = true
		var warnings []string
		var err error
		if in.pod != nil {
			warnings, err = manifest.Check(in.pod)
		} else if in.set != nil { // Decoding has checked the other kinds.
			warnings, err = manifest.CheckDaemonSet(in.set)
		}
		return "created", commands.Reply{Warnings: warnings}, err
	}
}

func createOrUpdate(ctx context.Context, c *client.Client, options client.WriteOptions) sender {
	return func(in input) (_ string, reply commands.Reply, err error) {
		ctx, cancel := context.WithTimeout(ctx, commandTimeout)
		defer cancel()
		switch in.kind {
		case events.KindSecret:
			reply, err = c.ApplySecret(ctx, in.values.Secret(), options)
		case events.KindDaemonSet:
			reply, err = c.ApplyDaemonSet(ctx, in.set, options)
		case events.KindConfigMap:
			reply, err = c.ApplyConfigMap(ctx, in.values.ConfigMap(), options)
		default:
			reply, err = applyPod(ctx, c, in.pod, options)
		}
		switch {
		case reply.Created:
			return "created", reply, err
		case reply.Unchanged:
			return "unchanged", reply, err
		}
		return "configured", reply, err
	}
}

func applyPod(ctx context.Context, c *client.Client, pod *corev1.Pod, options client.WriteOptions) (commands.Reply, error) {
	reply, err := c.CreatePod(ctx, pod, options)
	if commands.CodeOf(err) == commands.AlreadyExists && pod.Name != "" {
		if reply, err = c.UpdatePod(ctx, pod, options); commands.CodeOf(err) != commands.NotFound {
			return reply, err
		}
		reply, err = c.CreatePod(ctx, pod, options) // It was deleted in between.
	}
	reply.Created = err == nil
	return reply, err
}
