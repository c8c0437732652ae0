package cli

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/cellactor/cellactor/internal/history/audit"
	"github.com/cellactor/cellactor/internal/history/describe"
)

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
		d.field(name, date(t.Time))
	}
}

func date(t time.Time) string { return t.Local().Format(time.RFC1123Z) }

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

func (d *description) events(trail audit.Trail, now time.Time) {
	var rows [][]string
	if trail.Omitted() > 0 {
		rows = append(rows, []string{"", "", "", fmt.Sprintf("(%d earlier events are in cellactor audit log)", trail.Omitted())})
	}
	for _, step := range trail.Items {
		rows = append(rows, []string{strconv.FormatUint(step.Seq, 10), age(step.Time, now), step.By, describe.Sentence(step.Event)})
	}
	d.table("Events", []string{"Seq", "Age", "By", "Message"}, rows)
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
