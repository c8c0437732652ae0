package manifest

import (
	"bytes"
	"encoding/json"
	"flag"
	"fmt"
	"maps"
	"os"
	"reflect"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
)

var update = flag.Bool("update", false, "write the tables of docs/pods.md")

// A place is a struct type, and the first path at which a supported field has it.
type place struct {
	reflect.Type
	path string
}

// reachable walks the v1 types from Pod through every supported field.
func reachable() []place {
	places := []place{{Type: reflect.TypeFor[corev1.Pod]()}}
	for i := 0; i < len(places); i++ {
		for _, f := range fieldsOf(places[i].Type) {
			t, path := f.Type, strings.TrimPrefix(places[i].path+"."+f.name, ".")
			for ; t.Kind() == reflect.Pointer || t.Kind() == reflect.Slice || t.Kind() == reflect.Map; t = t.Elem() {
				if t.Kind() != reflect.Pointer {
					path += "[]"
				}
			}
			isScalar := t.Kind() != reflect.Struct || reflect.PointerTo(t).Implements(reflect.TypeFor[json.Unmarshaler]())
			known := slices.ContainsFunc(places, func(p place) bool { return p.Type == t })
			if fieldRules[places[i].Type][f.name].class == classSupported && !isScalar && !known {
				places = append(places, place{Type: t, path: path})
			}
		}
	}
	return places
}

func TestEveryFieldIsClassed(t *testing.T) {
	places := reachable()
	if len(places) != len(fieldRules) {
		t.Errorf("%d types can be reached, and %d have rules", len(places), len(fieldRules))
	}
	for _, p := range places {
		names := namesOf(fieldsOf(p.Type))
		for _, name := range names {
			if r := fieldRules[p.Type][name]; r.class == "" || (r.reason == "") != (r.class == classSupported) {
				t.Errorf("%s.%s needs a class, and a reason unless it is supported", p.Name(), name)
			}
			if r := fieldRules[p.Type][name]; (r.remedy != "") != (r.class == classRefused) {
				t.Errorf("%s.%s needs a remedy if it is refused, and only then", p.Name(), name)
			}
		}
		for name := range fieldRules[p.Type] {
			if !slices.Contains(names, name) {
				t.Errorf("%s has no field %s", p.Name(), name)
			}
		}
	}
}

func TestHarmlessValuesPass(t *testing.T) {
	for structType, rules := range fieldRules {
		for _, f := range fieldsOf(structType) {
			for _, text := range rules[f.name].harmless {
				if f.Type.Kind() == reflect.Slice {
					text = "[" + text + "]"
				}
				value := reflect.New(f.Type)
				if err := json.Unmarshal([]byte(text), value.Interface()); err != nil || !rules[f.name].passes(value.Elem()) {
					t.Errorf("%s.%s does not pass %s (%v)", structType.Name(), f.name, text, err)
				}
			}
		}
	}
}

func TestDocsListEveryField(t *testing.T) {
	const path, marker = "../../../docs/pods.md", "-update -->\n"
	page, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	prose, tables, found := bytes.Cut(page, []byte(marker))
	want := fieldTables()
	switch {
	case !found:
		t.Fatalf("%s has lost its marker", path)
	case *update:
		if err := os.WriteFile(path, []byte(string(prose)+marker+want), 0o644); err != nil {
			t.Fatal(err)
		}
	case string(tables) != want:
		t.Errorf("%s is out of date: run this test with -update", path)
	}
}

// fieldTables has a table of reasons for each class that needs them, and then the supported fields of each type.
func fieldTables() string {
	var out strings.Builder
	out.WriteString("\n### Refused\n\n" + reasonTable(classRefused) + refusedUses())
	// A hook's first path is postStart, where this field is refused.
	out.WriteString("\n### Without effect\n\n" + strings.Replace(reasonTable(classNoEffect), "postStart.tcpSocket", "preStop.tcpSocket", 1))
	out.WriteString("\n### Supported\n\n")
	for _, p := range reachable() {
		var names []string
		for _, f := range fieldsOf(p.Type) {
			if fieldRules[p.Type][f.name].class == classSupported && !isHollow(f.Type) {
				names = append(names, f.name)
			}
		}
		if len(names) == 0 {
			continue
		}
		heading := "Pod"
		if p.path != "" {
			heading = "`" + p.path + "`"
		}
		fmt.Fprintf(&out, "- %s: %s\n", heading, codeList(names))
	}
	return out.String()
}

// isHollow reports whether a type has fields with rules, and none of them is supported.
func isHollow(t reflect.Type) bool {
	for t.Kind() == reflect.Pointer || t.Kind() == reflect.Slice {
		t = t.Elem()
	}
	rules, classed := fieldRules[t]
	return classed && !slices.ContainsFunc(slices.Collect(maps.Values(rules)), func(r rule) bool { return r.class == classSupported })
}

// refusedUses has the rows for what a field's class does not show.
func refusedUses() string {
	row := func(use string, r rule) string { return fmt.Sprintf("| %s | %s | %s |\n", use, r.reason, r.remedy) }
	return row("`spec.initContainers[].lifecycle.postStart.tcpSocket`", noSocketHook) +
		row("`spec.topologySpreadConstraints[].whenUnsatisfiable: DoNotSchedule`", noSpreading) +
		row("The annotation `"+corev1.DeprecatedAppArmorBetaContainerAnnotationKeyPrefix+"NAME` (`unconfined`)", noAppArmorAnnotation)
}

// reasonTable has a row for the fields of a class that share a reason.
func reasonTable(c class) string {
	var reasons []string
	fields := map[string][]string{}
	for _, p := range reachable() {
		for _, f := range fieldsOf(p.Type) {
			r := fieldRules[p.Type][f.name]
			if r.class != c {
				continue
			}
			reason := strings.TrimSuffix(r.reason+" | "+r.remedy, " | ")
			if fields[reason] == nil {
				reasons = append(reasons, reason)
			}
			text := "`" + strings.TrimPrefix(p.path+"."+f.name, ".") + "`"
			if len(r.harmless) > 0 {
				text += " (" + codeList(r.harmless) + ")"
			}
			fields[reason] = append(fields[reason], text)
		}
	}
	table := "| Fields | Why |\n|---|---|\n"
	if c == classRefused {
		table = "| Fields | Why | What to do |\n|---|---|---|\n"
	}
	for _, reason := range reasons {
		table += fmt.Sprintf("| %s | %s |\n", strings.Join(fields[reason], ", "), reason)
	}
	return table
}

func codeList(items []string) string {
	return "`" + strings.Join(items, "`, `") + "`"
}
