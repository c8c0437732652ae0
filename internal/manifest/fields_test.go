package manifest

import (
	"bytes"
	"encoding/json"
	"flag"
	"fmt"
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
	const path, marker = "../../docs/pods.md", "-update -->\n"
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

// fieldTables has a table for each type, and a row for the fields that share a rule.
func fieldTables() string {
	var out strings.Builder
	for _, p := range reachable() {
		heading := "Pod"
		if p.path != "" {
			heading = "`" + p.path + "`"
		}
		fmt.Fprintf(&out, "\n### %s\n\n| Fields | Class | Why | Passes as |\n|---|---|---|---|\n", heading)
		for _, class := range []class{classSupported, classNoEffect, classRefused} {
			var rows []string
			names := map[string][]string{}
			for _, f := range fieldsOf(p.Type) {
				if r := fieldRules[p.Type][f.name]; r.class == class {
					row := fmt.Sprintf("%s | %s | %s", r.class, r.reason, codeList(r.harmless))
					if names[row] = append(names[row], f.name); len(names[row]) == 1 {
						rows = append(rows, row)
					}
				}
			}
			for _, row := range rows {
				fmt.Fprintf(&out, "| %s | %s |\n", codeList(names[row]), row)
			}
		}
	}
	return out.String()
}

func codeList(items []string) string {
	if len(items) == 0 {
		return ""
	}
	return "`" + strings.Join(items, "`, `") + "`"
}
