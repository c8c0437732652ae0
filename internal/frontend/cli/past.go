package cli

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/cellactor/cellactor/commands"
	"github.com/cellactor/cellactor/events"
	"github.com/cellactor/cellactor/internal/history/archive"
	"github.com/cellactor/cellactor/internal/history/audit"
	"github.com/cellactor/cellactor/internal/history/ledger"
	"github.com/cellactor/cellactor/internal/kube/fieldset"
)

func newAuditReplay(globals *Globals) *cobra.Command {
	var o getOptions
	var t target
	var files []string
	cmd := &cobra.Command{
		Use:   "replay [(" + strings.Join(plurals(), "|") + ")[,...] [NAME...]] --file FILE",
		Short: "Show objects as they were, from an exported log, with no server",
		Long: `Show objects as get does, from a file that audit log -o jsonl or audit archive wrote:
as they were at its end, or --at a moment. With no type it lists the pods of every namespace.`,
		Example: `  cellactor audit log -o jsonl > log.jsonl
  cellactor audit replay --file log.jsonl
  cellactor audit replay pod/web --file log.jsonl --at 42 -o yaml`,
		RunE: func(cmd *cobra.Command, args []string) error {
			if len(args) == 0 {
				args = []string{"pods"}
				t.allNamespaces = t.namespaceFlag == "" || t.allNamespaces
			}
			if err := o.parse(cmd, t, args); err != nil {
				return err
			}
			return o.getPast(cmd, globals, files)
		},
	}
	t.addSelectorFlags(cmd)
	o.addFlags(cmd)
	addFileFlag(cmd, &files)
	return cmd
}

func (o *getOptions) getPast(cmd *cobra.Command, globals *Globals, files []string) error {
	history, err := globals.read(cmd, files)
	if err != nil {
		return err
	}
	at := o.at.Moment
	world, err := o.replay(cmd.Context(), history)
	if err != nil {
		return err
	}
	if last := cmp.Or(history.last, world.Seq); at.Seq > last {
		return fmt.Errorf("--at %d: the history ends with commit %d", at.Seq, last)
	}
	if len(files) > 0 && history.skipped > 0 && history.skipped <= world.Seq {
		warn(cmd.ErrOrStderr(), "the file lacks commit %d, so this may not be how things stood", history.skipped)
	}
	if len(files) > 0 && world.Seq == history.count && at.Time.After(world.Time) {
		warn(cmd.ErrOrStderr(), "the file ends at %s, and this is how things stood then", world.Time.UTC().Format(logTimeLayout))
		at.Time = world.Time
	}
	o.then = cmp.Or(at.Time, world.Time)
	// For a confined user, ages count up to the last commit that they may read.
	if at.Seq > world.Seq && len(files) == 0 && !history.isConfined() {
		if o.then, err = audit.TimeOf(cmd.Context(), history, at.Seq); err != nil {
			return err
		}
	}
	groups, missing, err := o.gather(func(t *target) ([]metav1.Object, []error, error) { return pick(world, t) })
	if err != nil {
		return err
	}
	return o.show(cmd, groups, missing)
}

// replay reads no more of the history than the targets need.
func (o *getOptions) replay(ctx context.Context, history *reading) (*audit.World, error) {
	at, t := o.at.Moment, &o.targets[0]
	replay := audit.Replay{Scope: o.scope(), At: at, Recalls: o.names}
	if history.files != nil {
		replay.Scope = events.Key{} // A file is read whole anyway, and must show where it ends.
	} else if len(o.targets) == 1 && len(t.named()) == 0 && slices.Contains(ledger.LabelledKinds, t.kind) && !at.IsZero() {
		scope := between(commands.Scope{Namespace: t.namespace(), LabelSelector: t.selector}, at, at)
		lives, err := archive.Narrow(ctx, history.client, history.joined, commands.CommitQuery{Scope: scope, Kind: string(t.kind)})
		if err != nil {
			return nil, err
		}
		replay.SomeLives = lives != nil
		if replay.SomeLives {
			world, err := replay.Run(ctx, lives)
			return world, cmp.Or(err, history.needOnly(ctx, at))
		}
	}
	if err := history.needOnly(ctx, cmp.Or(at, audit.Moment{Seq: history.last})); err != nil {
		return nil, err
	}
	return replay.Run(ctx, history)
}

// names reports whether a target names a pod, by its name or its UID.
func (o *getOptions) names(key events.Key, uid string) bool {
	return slices.ContainsFunc(o.targets, func(t target) bool {
		return t.kind == key.Kind && slices.ContainsFunc(t.named(), func(name commands.Get) bool {
			return name.Name == key.Name || name.Name == uid
		})
	})
}

// scope gives the narrowest key that covers every target.
func (o *getOptions) scope() events.Key {
	t := &o.targets[0]
	switch named := t.named(); {
	case len(o.targets) > 1:
		return events.Key{}
	case len(named) == 0, len(named) == 1 && t.kind == events.KindPod && mayBeUID(named[0].Name):
		return events.Key{Kind: t.kind, Namespace: t.namespace()}
	case len(named) == 1:
		return events.Key{Kind: t.kind, Namespace: named[0].Namespace, Name: named[0].Name}
	}
	return events.Key{Kind: t.kind}
}

// pick is a fetcher that reads a replayed world.
func pick(world *audit.World, t *target) (found []metav1.Object, missing []error, err error) {
	named := t.named()
	objects := world.Objects(t.kind, len(named) > 0)
	for _, name := range named {
		at := slices.IndexFunc(objects, func(o metav1.Object) bool { return o.GetName() == name.Name && o.GetNamespace() == name.Namespace })
		if at < 0 && t.kind == events.KindPod && mayBeUID(name.Name) {
			at = slices.IndexFunc(objects, func(o metav1.Object) bool {
				return string(o.GetUID()) == name.Name && o.GetNamespace() == name.Namespace
			})
		}
		switch expired := world.Expired[events.Key{Kind: t.kind, Namespace: name.Namespace, Name: name.Name}]; {
		case at >= 0:
			found = append(found, objects[at])
		case expired != nil:
			found = append(found, expired)
		default:
			missing = append(missing, commands.Refuse(commands.NotFound, "%s %q not found at that point of the history", t.kind, name.Name))
		}
	}
	if len(named) > 0 {
		return found, missing, nil
	}
	byLabel, err := labels.Parse(t.selector)
	if err != nil {
		return nil, nil, err
	}
	byField, err := fieldset.Parse(t.fieldSelector, resourceOf(t.kind).New())
	if err != nil {
		return nil, nil, err
	}
	return slices.DeleteFunc(objects, func(o metav1.Object) bool {
		return t.namespace() != "" && o.GetNamespace() != t.namespace() ||
			!byLabel.Matches(labels.Set(o.GetLabels())) || !byField.Matches(fieldset.Of(o))
	}), nil, nil
}
