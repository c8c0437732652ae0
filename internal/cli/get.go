package cli

import (
	"fmt"
	"io"
	"slices"

	"github.com/spf13/cobra"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/cellactor/cellactor/client"
	"github.com/cellactor/cellactor/commands"
)

type getOptions struct {
	// targets holds one for each type.
	targets                                                     []target
	format                                                      format
	sortBy                                                      jsonPath
	watch, noHeaders, showLabels, ignoreNotFound, allNamespaces bool
}

func newGet(globals *Globals) *cobra.Command {
	var o getOptions
	var t target
	var output, sortBy string
	cmd := &cobra.Command{
		Use:   "get (pods|nodes|daemonsets|secrets|configmaps)[,...] [NAME...]",
		Short: "List pods, nodes, daemon sets, secrets or config maps",
		Example: `  cellactor get pods
  cellactor get pods -l app=web -o wide --watch
  cellactor get pod/web -o jsonpath='{.status.podIP}'
  cellactor get pods --field-selector status.phase=Failed --sort-by .metadata.creationTimestamp
  cellactor get pods,nodes`,
		ValidArgsFunction: completeTarget(globals, &t, "pods", "nodes", "daemonsets", "secrets", "configmaps"),
		RunE: func(cmd *cobra.Command, args []string) error {
			err := o.parseTargets(cmd, t, args)
			if err != nil {
				return err
			}
			if o.format, err = parseFormat(output); err == nil && sortBy != "" {
				o.sortBy, err = parsePath(sortBy)
			}
			if err != nil {
				return usageError(cmd, "%v", err)
			}
			c, err := globals.connectToFollow(cmd)
			if err != nil {
				return err
			}
			return o.get(cmd, c)
		},
	}
	t.addFlags(cmd)
	flags := cmd.Flags()
	flags.StringVarP(&output, "output", "o", "", "the format: wide, json, yaml, name, jsonpath=TEMPLATE or custom-columns=HEADER:PATH,...")
	flags.StringVar(&sortBy, "sort-by", "", "a JSONPath to sort by, such as .metadata.creationTimestamp")
	flags.BoolVarP(&o.watch, "watch", "w", false, "after listing, print each change")
	flags.BoolVar(&o.noHeaders, "no-headers", false, "leave out the table's header")
	flags.BoolVar(&o.showLabels, "show-labels", false, "add the labels as a last column")
	flags.BoolVar(&o.ignoreNotFound, "ignore-not-found", false, "say nothing of what does not exist")
	return cmd
}

func (o *getOptions) parseTargets(cmd *cobra.Command, flags target, args []string) (err error) {
	o.allNamespaces = flags.allNamespaces
	switch o.targets, err = flags.parseEach(cmd, args); {
	case err != nil || !o.watch:
		return err
	case len(o.targets) > 1:
		return usageError(cmd, "--watch takes one type at a time")
	case kindsByName[o.targets[0].kind].watch == nil:
		return usageError(cmd, "--watch is for pods and nodes; audit log -f shows every change")
	}
	return nil
}

func (o *getOptions) get(cmd *cobra.Command, c *client.Client) error {
	first := &o.targets[0]
	named := len(first.named())
	if o.watch && named == 0 {
		return o.follow(cmd, c, first)
	}
	var groups [][]metav1.Object
	var missing []error
	for _, t := range o.targets {
		objects, notFound, err := fetch(cmd.Context(), c, kindsByName[t.kind], &t)
		if err != nil {
			return err
		}
		if groups = append(groups, objects); !o.ignoreNotFound {
			missing = append(missing, notFound...)
		}
	}
	if o.watch && len(missing) == 0 {
		return o.follow(cmd, c, first)
	}
	if err := o.sort(groups); err != nil {
		return err
	}
	var err error
	switch all := slices.Concat(groups...); {
	case o.format.isDocument() && named*len(groups) != 1:
		err = printDocument(cmd.OutOrStdout(), o.format, objectList{APIVersion: "v1", Kind: "List", Items: append([]metav1.Object{}, all...)})
	case len(all)+named == 0 && o.format.name != formatName && !o.ignoreNotFound:
		first.noteNothingFound(cmd.ErrOrStderr())
	default:
		err = o.printGroups(cmd.OutOrStdout(), groups)
	}
	if err != nil {
		return err
	}
	return report(cmd.ErrOrStderr(), missing)
}

type objectList struct {
	APIVersion string          `json:"apiVersion"`
	Kind       string          `json:"kind"`
	Items      []metav1.Object `json:"items"`
}

func (o *getOptions) sort(groups [][]metav1.Object) error {
	if o.sortBy == "" {
		return nil
	}
	for _, objects := range groups {
		found, err := o.sortBy.sort(objects)
		if err != nil {
			return err
		}
		if !found && len(objects) > 0 && !o.watch && len(groups) == 1 {
			return fmt.Errorf("--sort-by: no object has the field %s", o.sortBy)
		}
	}
	return nil
}

func (o *getOptions) printGroups(w io.Writer, groups [][]metav1.Object) error {
	for i, objects := range groups {
		if i > 0 && len(groups[i-1]) > 0 && len(objects) > 0 && o.format.name != formatName && !o.noHeaders {
			fmt.Fprintln(w)
		}
		p := printer{getOptions: o, of: kindsByName[o.targets[i].kind], table: table{out: w}, qualify: len(groups) > 1}
		if err := p.print(objects); err != nil {
			return err
		}
	}
	return nil
}

func (o *getOptions) follow(cmd *cobra.Command, c *client.Client, t *target) error {
	p := printer{getOptions: o, of: kindsByName[t.kind], table: table{out: cmd.OutOrStdout()}}
	selection, named := t.selection(), t.named()
	if len(t.filed) > 0 {
		selection.Namespace = t.filed[0].Namespace
		if slices.ContainsFunc(t.filed, func(pod commands.Get) bool { return pod.Namespace != t.filed[0].Namespace }) {
			selection.Namespace = ""
		}
	}
	for objects, err := range p.of.watch(c, cmd.Context(), selection) {
		if err != nil {
			return err
		}
		objects = slices.DeleteFunc(objects, func(object metav1.Object) bool {
			return len(named) > 0 && !slices.ContainsFunc(named, func(name commands.Get) bool {
				return name.Name == object.GetName() && name.Namespace == object.GetNamespace()
			})
		})
		if err := o.sort([][]metav1.Object{objects}); err != nil {
			return err
		}
		if err := p.print(objects); err != nil {
			return err
		}
	}
	return nil
}
