package cli

import (
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"sigs.k8s.io/yaml"

	"github.com/cellactor/cellactor/events"
)

const (
	formatWide     = "wide"
	formatJSON     = "json"
	formatYAML     = "yaml"
	formatName     = "name"
	formatJSONPath = "jsonpath"
	formatColumns  = "custom-columns"
)

// A format is the value of --output.
type format struct {
	name     string
	template jsonPath
	headers  []string
	columns  []jsonPath
}

func parseFormat(text string) (f format, err error) {
	name, argument, _ := strings.Cut(text, "=")
	f.name = name
	switch {
	case slices.Contains([]string{"", formatWide, formatJSON, formatYAML, formatName}, text):
	case name == formatJSONPath && argument != "":
		f.template, err = parseTemplate(argument)
	case name == formatColumns && argument != "":
		for _, column := range splitOutsideBrackets(argument, ',') {
			header, expression, found := strings.Cut(column, ":")
			if !found {
				return f, fmt.Errorf("a custom column is HEADER:PATH, not %q", column)
			}
			path, err := parsePath(expression)
			if err != nil {
				return f, err
			}
			f.headers, f.columns = append(f.headers, header), append(f.columns, path)
		}
	default:
		err = fmt.Errorf("--output is jsonpath=TEMPLATE, custom-columns=HEADER:PATH,..., wide, json, yaml or name, not %q", text)
	}
	return f, err
}

// isDocument reports whether several objects are printed as one List.
func (f format) isDocument() bool {
	return f.name == formatJSON || f.name == formatYAML || f.name == formatJSONPath
}

func printDocument[T any](w io.Writer, f format, object T) error {
	if f.name == formatJSONPath {
		return f.template.print(w, object)
	}
	return encode(w, f.name, object)
}

func encode[T any](w io.Writer, format string, object T) error {
	if format == formatJSON {
		encoder := json.NewEncoder(w)
		encoder.SetIndent("", "    ")
		encoder.SetEscapeHTML(false)
		return encoder.Encode(object)
	}
	text, err := yaml.Marshal(object)
	if err == nil {
		_, err = w.Write(text)
	}
	return err
}

// A printer prints objects as they come, under one header.
type printer struct {
	*getOptions
	kind  events.Kind
	table table
	// qualify puts the type before each name in a table.
	qualify bool
	begun   bool
}

func (p *printer) print(objects []metav1.Object) error {
	var rows [][]string
	for _, object := range objects {
		var err error
		switch {
		case p.format.name == formatName:
			_, err = fmt.Fprintf(p.table.out, "%s/%s\n", p.kind, object.GetName())
		case p.format.isDocument():
			if p.begun && p.format.name == formatYAML {
				fmt.Fprintln(p.table.out, "---")
			}
			err = printDocument(p.table.out, p.format, object)
		default:
			if !p.begun && !p.noHeaders {
				rows = append(rows, p.header())
			}
			var row []string
			row, err = p.row(object)
			rows = append(rows, row)
		}
		if err != nil {
			return err
		}
		p.begun = true
	}
	return p.table.print(rows...)
}

func (p *printer) header() []string {
	if p.format.name == formatColumns {
		return slices.Clone(p.format.headers)
	}
	return p.cells("NAMESPACE", slices.Concat(columnsOf(p.kind)), "LABELS")
}

func (p *printer) row(object metav1.Object) (row []string, err error) {
	if p.format.name != formatColumns {
		row = rowOf(p.kind, object, cmp.Or(p.then, time.Now()))
		if p.qualify {
			row[0] = string(p.kind) + "/" + row[0]
		}
		return p.cells(object.GetNamespace(), row, labels.FormatLabels(object.GetLabels())), nil
	}
	for _, column := range p.format.columns {
		values, err := column.find(object)
		if err != nil {
			return nil, err
		}
		row = append(row, orNone(strings.Join(values, ",")))
	}
	return row, nil
}

func (p *printer) cells(namespace string, row []string, labelsCell string) []string {
	if p.format.name != formatWide {
		columns, _ := columnsOf(p.kind)
		row = row[:len(columns)]
	}
	if p.allNamespaces && p.kind.Namespaced() {
		row = slices.Insert(row, 0, namespace)
	}
	if p.showLabels {
		row = append(row, labelsCell)
	}
	return row
}
