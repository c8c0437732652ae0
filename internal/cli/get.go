package cli

import (
	"encoding/json"
	"fmt"
	"io"
	"slices"

	"github.com/spf13/cobra"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"sigs.k8s.io/yaml"

	"github.com/cellactor/cellactor/client"
	"github.com/cellactor/cellactor/events"
)

const (
	formatWide = "wide"
	formatJSON = "json"
	formatYAML = "yaml"
	formatName = "name"
)

type getOptions struct {
	target
	format                                       string
	watch, noHeaders, showLabels, ignoreNotFound bool
}

func newGet(globals *Globals) *cobra.Command {
	var o getOptions
	cmd := &cobra.Command{
		Use:   "get (pods|nodes) [NAME...]",
		Short: "List pods or nodes",
		Example: `  cellactor get pods
  cellactor get pods -l app=web -o wide --watch
  cellactor get pod/web -o yaml
  cellactor get nodes`,
		ValidArgsFunction: completeTarget(globals, &o.target, "pods", "nodes"),
		RunE: func(cmd *cobra.Command, args []string) error {
			if err := o.parse(cmd, args); err != nil {
				return err
			}
			if !slices.Contains([]string{"", formatWide, formatJSON, formatYAML, formatName}, o.format) {
				return usageError(cmd, "--output is wide, json, yaml or name, not %q", o.format)
			}
			c, err := globals.connectToFollow(cmd)
			if err != nil {
				return err
			}
			if o.kind == events.KindNode {
				return get(cmd, c, nodeKind, &o)
			}
			return get(cmd, c, podKind, &o)
		},
	}
	o.addFlags(cmd)
	cmd.Flags().StringVarP(&o.format, "output", "o", "", "the format: wide, json, yaml or name")
	cmd.Flags().BoolVarP(&o.watch, "watch", "w", false, "after listing, print each change")
	cmd.Flags().BoolVar(&o.noHeaders, "no-headers", false, "leave out the table's header")
	cmd.Flags().BoolVar(&o.showLabels, "show-labels", false, "add the labels as a last column")
	cmd.Flags().BoolVar(&o.ignoreNotFound, "ignore-not-found", false, "say nothing of what does not exist")
	return cmd
}

func get[T metav1.Object](cmd *cobra.Command, c *client.Client, k kind[T], o *getOptions) error {
	p := printer[T]{getOptions: o, of: k, table: table{out: cmd.OutOrStdout()}}
	if o.watch && len(o.names) == 0 {
		return p.follow(cmd, c)
	}
	objects, missing, err := fetch(cmd.Context(), c, k, &o.target)
	if err != nil {
		return err
	}
	if o.ignoreNotFound {
		missing = nil
	}
	structured := o.format == formatJSON || o.format == formatYAML
	switch {
	case o.watch && len(missing) == 0:
		return p.follow(cmd, c)
	case structured && len(o.names) != 1:
		err = encode(p.table.out, o.format, objectList[T]{APIVersion: "v1", Kind: "List", Items: append([]T{}, objects...)})
	case len(objects) == 0 && len(o.names) == 0 && o.format != formatName && !o.ignoreNotFound:
		o.noteNothingFound(cmd.ErrOrStderr())
	default:
		err = p.print(objects)
	}
	if err != nil {
		return err
	}
	return report(cmd.ErrOrStderr(), missing)
}

type objectList[T any] struct {
	APIVersion string `json:"apiVersion"`
	Kind       string `json:"kind"`
	Items      []T    `json:"items"`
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
type printer[T metav1.Object] struct {
	*getOptions
	of    kind[T]
	table table
	begun bool
}

func (p *printer[T]) follow(cmd *cobra.Command, c *client.Client) error {
	for objects, err := range p.of.watch(c, cmd.Context(), p.selection()) {
		if err != nil {
			return err
		}
		if len(p.names) > 0 {
			objects = slices.DeleteFunc(objects, func(object T) bool { return !slices.Contains(p.names, object.GetName()) })
		}
		if err := p.print(objects); err != nil {
			return err
		}
	}
	return nil
}

func (p *printer[T]) print(objects []T) error {
	var rows [][]string
	for _, object := range objects {
		var err error
		switch p.format {
		case formatName:
			_, err = fmt.Fprintf(p.table.out, "%s/%s\n", p.of.name, object.GetName())
		case formatJSON, formatYAML:
			if p.begun && p.format == formatYAML {
				fmt.Fprintln(p.table.out, "---")
			}
			err = encode(p.table.out, p.format, object)
		default:
			if !p.begun && !p.noHeaders {
				rows = append(rows, p.cells("NAMESPACE", slices.Concat(p.of.columns, p.of.wideColumns), "LABELS"))
			}
			rows = append(rows, p.cells(object.GetNamespace(), p.of.row(object), labels.FormatLabels(object.GetLabels())))
		}
		if err != nil {
			return err
		}
		p.begun = true
	}
	return p.table.print(rows...)
}

func (p *printer[T]) cells(namespace string, row []string, labelsCell string) []string {
	if p.format != formatWide {
		row = row[:len(p.of.columns)]
	}
	if p.allNamespaces && p.of.name != events.KindNode {
		row = slices.Insert(row, 0, namespace)
	}
	if p.showLabels {
		row = append(row, labelsCell)
	}
	return row
}
