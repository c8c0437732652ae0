package cli

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/cellactor/cellactor/client"
	"github.com/cellactor/cellactor/events"
	"github.com/cellactor/cellactor/internal/history"
)

// maxHistory keeps a crash loop from burying the description.
const maxHistory = 50

func newDescribe(globals *Globals) *cobra.Command {
	var t target
	cmd := &cobra.Command{
		Use:   "describe (pods|nodes|daemonsets|secrets|configmaps) [NAME...]",
		Short: "Show objects in detail, with their history",
		Example: `  cellactor describe pod web
  cellactor describe nodes`,
		ValidArgsFunction: completeTarget(globals, &t, "pods", "nodes", "daemonsets", "secrets", "configmaps"),
		RunE: func(cmd *cobra.Command, args []string) error {
			targets, err := t.parseEach(cmd, args)
			if err != nil {
				return err
			}
			c, err := globals.Connect(cmd.Context())
			if err != nil {
				return err
			}
			for i, t := range targets {
				if i > 0 {
					fmt.Fprintln(cmd.OutOrStdout())
				}
				if err := describe(cmd, c, kindsByName[t.kind], &t); err != nil {
					return err
				}
			}
			return nil
		},
	}
	t.addFlags(cmd)
	return cmd
}

func describe(cmd *cobra.Command, c *client.Client, k kind[metav1.Object], t *target) error {
	objects, missing, err := fetch(cmd.Context(), c, k, t)
	if err != nil {
		return err
	}
	if len(objects)+len(missing) == 0 {
		t.noteNothingFound(cmd.ErrOrStderr())
	}
	for i, object := range objects {
		var d description
		if i > 0 {
			d.text.WriteString("\n")
		}
		k.describe(&d, object)
		switch object := object.(type) {
		case *corev1.Pod:
			err = d.outlook(cmd.Context(), c, object)
		case *corev1.Node:
			err = d.podsOn(cmd.Context(), c, object)
		}
		if err != nil {
			return err
		}
		if err := d.history(cmd.Context(), c, k.name, object); err != nil {
			return err
		}
		if _, err := fmt.Fprint(cmd.OutOrStdout(), d.text.String()); err != nil {
			return err
		}
	}
	return report(cmd.ErrOrStderr(), missing)
}

// A description is indented "Name: value" lines.
type description struct {
	text   strings.Builder
	indent string
}

const nameWidth = 16

// field puts each value on a line of its own, and leaves out a field with none.
func (d *description) field(name string, values ...string) {
	if len(values) == 1 && values[0] == "" {
		return
	}
	name += ":"
	for _, value := range values {
		fmt.Fprintf(&d.text, "%s%-*s %s\n", d.indent, nameWidth, name, printable(value))
		name = ""
	}
}

func (d *description) time(name string, t metav1.Time) {
	if !t.IsZero() {
		d.field(name, t.Local().Format(time.RFC1123Z))
	}
}

func (d *description) section(name string, body func()) {
	fmt.Fprintf(&d.text, "%s%s:\n", d.indent, printable(name))
	d.indent += "  "
	body()
	d.indent = d.indent[2:]
}

func (d *description) table(name string, header []string, rows [][]string) {
	if len(rows) > 0 {
		d.section(name, func() {
			_ = (&table{out: &d.text, indent: d.indent}).print(slices.Insert(rows, 0, header)...) // A Builder cannot fail.
		})
	}
}

func (d *description) metadata(meta metav1.ObjectMeta) {
	d.field("Name", meta.Name)
	d.field("Namespace", meta.Namespace)
	d.field("UID", string(meta.UID))
	d.time("Created", meta.CreationTimestamp)
	d.field("Labels", pairs(meta.Labels)...)
	d.field("Annotations", pairs(meta.Annotations)...)
}

func (d *description) history(ctx context.Context, c *client.Client, kind events.Kind, object metav1.Object) error {
	key := events.Key{Kind: kind, Namespace: object.GetNamespace(), Name: object.GetName()}
	var rows [][]string
	omitted := 0
	for commit, err := range c.Log(ctx, client.LogOptions{Entity: key}) {
		if err != nil {
			return err
		}
		if commit.UID != string(object.GetUID()) {
			continue // An earlier object had this name.
		}
		for _, event := range commit.Events {
			rows = append(rows, []string{strconv.FormatUint(commit.Seq, 10), age(commit.Time, time.Now()), commit.By, history.Sentence(event)})
		}
		if excess := len(rows) - maxHistory; excess > 0 {
			rows, omitted = rows[excess:], omitted+excess
		}
	}
	if omitted > 0 {
		rows = slices.Insert(rows, 0, []string{"", "", "", fmt.Sprintf("(%d earlier events are in cellactor audit log)", omitted)})
	}
	d.table("Events", []string{"Seq", "Age", "By", "Message"}, rows)
	return nil
}

func pairs(entries map[string]string) []string {
	var lines []string
	for _, key := range slices.Sorted(maps.Keys(entries)) {
		lines = append(lines, key+"="+entries[key])
	}
	return lines
}

func amounts(resources corev1.ResourceList) []string {
	entries := map[string]string{}
	for name, amount := range resources {
		entries[string(name)] = amount.String()
	}
	return pairs(entries)
}
