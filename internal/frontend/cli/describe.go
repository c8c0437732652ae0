package cli

import (
	"context"
	"fmt"
	"io"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/spf13/cobra"
	batchv1 "k8s.io/api/batch/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/cellactor/cellactor/client"
	"github.com/cellactor/cellactor/commands"
	"github.com/cellactor/cellactor/events"
	"github.com/cellactor/cellactor/internal/history/archive"
	"github.com/cellactor/cellactor/internal/history/audit"
)

func newDescribe(globals *Globals) *cobra.Command {
	var t target
	var uid string
	cmd := &cobra.Command{
		Use:   "describe (" + strings.Join(plurals(), "|") + ") [NAME...]",
		Short: "Show objects in detail, with their history",
		Long: `Show objects in detail, with their last events. A pod comes with its story: who asked, each
attempt with its node and its stages, why it waited, moved or failed, and what it cost.

A pod or a node that is named may be long gone, and its history archived.`,
		Example: `  cellactor describe pod web
  cellactor describe pod web --uid 0b7f6d1c-5a0e-4c57-9d3e-2f1a8c4b6e90
  cellactor describe nodes`,
		ValidArgsFunction: completeTarget(globals, &t, plurals()...),
		RunE: func(cmd *cobra.Command, args []string) error {
			targets, err := t.parseEach(cmd, args)
			if err != nil {
				return err
			}
			if cmd.Flags().Changed("uid") && (uid == "" || len(targets) != 1 || targets[0].kind != events.KindPod || len(targets[0].named()) != 1) {
				return usageError(cmd, "--uid takes a UID, and the name of one pod")
			}
			c, err := globals.Connect(cmd.Context())
			if err != nil {
				return err
			}
			r := &describer{client: c, uid: uid, out: cmd.OutOrStdout(), notes: cmd.ErrOrStderr()}
			r.history, _ = globals.History(c) // With no data directory, the archives are merely absent.
			r.history.Absent = r.noteAbsent
			var missing []error
			for _, t := range targets {
				notFound, err := r.describeAll(cmd.Context(), &t)
				missing = append(missing, notFound...)
				if err != nil {
					return err
				}
			}
			return report(r.notes, missing)
		},
	}
	t.addFlags(cmd)
	cmd.Flags().StringVar(&uid, "uid", "", "which of the pods that have had the name (default the latest)")
	globals.AddArchivesFlag(cmd.Flags())
	return cmd
}

// A describer joins what the controller has of an object now to what the history has.
type describer struct {
	client     *client.Client
	history    archive.Joined
	uid        string
	out, notes io.Writer
	begun      bool

	mu sync.Mutex
	// absent has the error for each archive that was not found. They are shown only if something is missing.
	absent []string
}

// describeAll gives a refusal for each name that is not found.
func (r *describer) describeAll(ctx context.Context, t *target) (missing []error, err error) {
	named := t.named()
	if t.kind == events.KindPod && t.hasSelector() {
		return nil, r.describeBatch(ctx, t)
	}
	if len(named) == 0 {
		objects, err := objectsOf(r.client, t.kind).List(ctx, t.selection())
		if err == nil && len(objects) == 0 {
			t.noteNothingFound(r.notes)
		}
		for i := 0; err == nil && i < len(objects); i++ {
			err = r.describe(ctx, events.Key{Kind: t.kind, Namespace: objects[i].GetNamespace(), Name: objects[i].GetName()}, objects[i])
		}
		return nil, err
	}
	for _, name := range named {
		key := events.Key{Kind: t.kind, Namespace: name.Namespace, Name: name.Name}
		switch object, getErr := getObject(ctx, r.client, t.kind, commands.Get{Namespace: name.Namespace, Name: name.Name}); {
		case getErr == nil && (r.uid == "" || r.uid == string(object.GetUID())):
			key.Name = object.GetName() // It may have been found by its UID.
			err = r.describe(ctx, key, object)
		case (getErr == nil || commands.CodeOf(getErr) == commands.NotFound) && (t.kind == events.KindPod || t.kind == events.KindNode):
			err = r.describe(ctx, key, nil)
		default:
			err = getErr
		}
		if commands.CodeOf(err) == commands.NotFound {
			missing = append(missing, err)
		} else if err != nil {
			return nil, err
		}
	}
	return missing, nil
}

// describeBatch describes the pods that a selector picks, and first those of their batch that have expired.
func (r *describer) describeBatch(ctx context.Context, t *target) error {
	pods, err := t.podsOfBatch(ctx, r.client, r.history, r.notes)
	if err == nil && len(pods) == 0 {
		t.noteNothingFound(r.notes)
	}
	defer func() { r.uid = "" }()
	for i := 0; err == nil && i < len(pods); i++ {
		var live metav1.Object
		if !client.IsGone(pods[i]) {
			live = pods[i]
		}
		r.uid = string(pods[i].UID)
		err = r.describe(ctx, events.PodKey(pods[i].Namespace, pods[i].Name), live)
	}
	return err
}

// describe takes a nil object for a pod or a node that only the history can have.
func (r *describer) describe(ctx context.Context, key events.Key, object metav1.Object) error {
	d, err := r.compose(ctx, r.history, key, object)
	if err != nil && object != nil {
		// The stream has a live object's whole history, so a damaged archive must not hide the object.
		archiveErr := err
		if d, err = r.compose(ctx, r.client, key, object); err == nil {
			warn(r.notes, "%v", archiveErr)
		}
	}
	if err != nil {
		return err
	}
	if r.begun {
		fmt.Fprintln(r.out)
	}
	r.begun = true
	_, err = io.WriteString(r.out, d.text.String())
	return err
}

func (r *describer) compose(ctx context.Context, source archive.Source, key events.Key, object metav1.Object) (_ *description, err error) {
	var d description
	var trail audit.Trail
	switch key.Kind {
	case events.KindPod:
		trail, err = r.pod(ctx, &d, source, key, object)
	case events.KindNode:
		trail, err = r.node(ctx, &d, source, key.Name, object)
	default:
		if err = r.object(ctx, &d, source, key.Kind, object); err == nil {
			trail, err = audit.ReadTrail(ctx, source, key, string(object.GetUID()))
		}
		if commands.CodeOf(err) == commands.Forbidden && !key.Kind.Namespaced() { // A confined user may read the object, and not its history.
			err = nil
		}
	}
	d.events(trail, time.Now())
	return &d, err
}

func (r *describer) object(ctx context.Context, d *description, source archive.Source, k events.Kind, object metav1.Object) error {
	switch o := object.(type) {
	case *batchv1.Job:
		return r.job(ctx, d, o)
	case *batchv1.CronJob:
		return describeCronJob(ctx, d, source, o)
	}
	describeObject(d, resourceOf(k), object)
	return nil
}

func (r *describer) noteAbsent(_ archive.Entry, err error) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	if !slices.Contains(r.absent, err.Error()) {
		r.absent = append(r.absent, err.Error())
	}
	return nil
}

// lacking says which archives are absent, as the end of a sentence.
func (r *describer) lacking() string {
	switch len(r.absent) {
	case 0:
		return "the log does not have all of it"
	case 1:
		return r.absent[0]
	}
	return fmt.Sprintf("%s; %d archives are absent in all", r.absent[len(r.absent)-1], len(r.absent))
}

func (r *describer) notFound(format string, args ...any) error {
	message := fmt.Sprintf(format, args...)
	if len(r.absent) > 0 {
		message += ", unless it is archived: " + r.lacking()
	}
	return commands.Refuse(commands.NotFound, "%s", message)
}
