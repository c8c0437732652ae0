package cli

import (
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/cellactor/cellactor/client"
	"github.com/cellactor/cellactor/commands"
	"github.com/cellactor/cellactor/events"
)

type getOptions struct {
	// targets has a target for each type of object.
	targets                                                     []target
	format                                                      format
	sortBy                                                      jsonPath
	watch, noHeaders, showLabels, ignoreNotFound, allNamespaces bool
	// then is the time at which ages are measured. Zero means now.
	then time.Time

	outputFlag, sortByFlag string
	at                     momentFlag
}

// A fetcher gives a target's objects, and a refusal for each name not found.
type fetcher func(*target) (found []metav1.Object, missing []error, err error)

func newGet(globals *Globals) *cobra.Command {
	var o getOptions
	var t target
	cmd := &cobra.Command{
		Use:   "get (" + strings.Join(plurals(), "|") + ")[,...] [NAME...]",
		Short: "List pods, Jobs, nodes or other objects",
		Example: `  cellactor get pods
  cellactor get pods -l app=web -o wide --watch
  cellactor get pod/web -o jsonpath='{.status.podIP}'
  cellactor get pods --field-selector status.phase=Failed --sort-by .metadata.creationTimestamp
  cellactor get pods,nodes --at 2h`,
		ValidArgsFunction: completeTarget(globals, &t, plurals()...),
		RunE: func(cmd *cobra.Command, args []string) error {
			if err := o.parse(cmd, t, args); err != nil {
				return err
			}
			if !o.at.IsZero() {
				return o.getPast(cmd, globals, nil)
			}
			if globals.archives != "" {
				return usageError(cmd, "--archives has no effect without --at")
			}
			c, err := globals.connectToFollow(cmd)
			if err != nil {
				return err
			}
			return o.get(cmd, c)
		},
	}
	t.addFlags(cmd)
	o.addFlags(cmd)
	globals.AddArchivesFlag(cmd.Flags())
	cmd.Flags().BoolVarP(&o.watch, "watch", "w", false, "after listing, print each change")
	cmd.MarkFlagsMutuallyExclusive("watch", "at")
	return cmd
}

func (o *getOptions) addFlags(cmd *cobra.Command) {
	flags := cmd.Flags()
	flags.StringVarP(&o.outputFlag, "output", "o", "",
		"the format: wide, json, yaml, name, jsonpath=TEMPLATE or custom-columns=HEADER:PATH,...")
	flags.StringVar(&o.sortByFlag, "sort-by", "", "a JSONPath to sort by, such as .metadata.creationTimestamp")
	flags.BoolVar(&o.noHeaders, "no-headers", false, "leave out the table's header")
	flags.BoolVar(&o.showLabels, "show-labels", false, "add the labels as a last column")
	flags.BoolVar(&o.ignoreNotFound, "ignore-not-found", false, "say nothing of what does not exist")
	flags.Var(&o.at, "at", "show things as they were at "+momentForms)
}

func (o *getOptions) parse(cmd *cobra.Command, flags target, args []string) error {
	err := o.parseTargets(cmd, flags, args)
	if err != nil {
		return err
	}
	if o.format, err = parseFormat(o.outputFlag); err == nil && o.sortByFlag != "" {
		o.sortBy, err = parsePath(o.sortByFlag)
	}
	if err != nil {
		return usageError(cmd, "%v", err)
	}
	return nil
}

func (o *getOptions) parseTargets(cmd *cobra.Command, flags target, args []string) (err error) {
	o.allNamespaces = flags.allNamespaces
	o.targets, err = flags.parseEach(cmd, args)
	switch {
	case err != nil || !o.watch:
		return err
	case len(o.targets) > 1:
		return usageError(cmd, "--watch takes one type at a time")
	case !slices.Contains([]events.Kind{events.KindPod, events.KindNode, events.KindJob}, o.targets[0].kind):
		return usageError(cmd, "--watch is for pods, nodes and jobs; audit log -f shows every change")
	}
	return nil
}

func (o *getOptions) get(cmd *cobra.Command, c *client.Client) error {
	first := &o.targets[0]
	if o.watch && len(first.named()) == 0 {
		return o.follow(cmd, c, first)
	}
	get := o.getAtOnce
	if len(o.targets) == 1 && len(first.named()) == 0 && o.sortBy == "" && !o.format.isDocument() {
		get = o.list
	}
	err := get(cmd, c)
	if err == nil && (o.outputFlag == "" || o.outputFlag == formatWide) && !o.noHeaders {
		first.hintAtExpired(cmd.Context(), c, cmd.ErrOrStderr())
	}
	return err
}

// list prints each page as it comes, so the first rows of a long list show at once.
func (o *getOptions) list(cmd *cobra.Command, c *client.Client) error {
	t := &o.targets[0]
	p := printer{getOptions: o, kind: t.kind, table: table{out: cmd.OutOrStdout()}}
	for objects, err := range objectsOf(c, t.kind).Pages(cmd.Context(), t.selection()) {
		if err == nil {
			err = p.print(objects)
		}
		if err != nil {
			return err
		}
	}
	if !p.begun {
		return o.show(cmd, [][]metav1.Object{nil}, nil)
	}
	return nil
}

func (o *getOptions) getAtOnce(cmd *cobra.Command, c *client.Client) error {
	groups, missing, err := o.gather(func(t *target) ([]metav1.Object, []error, error) {
		return fetch(cmd.Context(), c, t)
	})
	switch {
	case err != nil:
		return err
	case o.watch && len(missing) == 0:
		return o.follow(cmd, c, &o.targets[0])
	}
	return o.show(cmd, groups, missing)
}

func (o *getOptions) gather(fetch fetcher) (groups [][]metav1.Object, missing []error, err error) {
	for _, t := range o.targets {
		objects, notFound, err := fetch(&t)
		if err != nil {
			return nil, nil, err
		}
		groups = append(groups, objects)
		if !o.ignoreNotFound {
			missing = append(missing, notFound...)
		}
	}
	return groups, missing, nil
}

func (o *getOptions) show(cmd *cobra.Command, groups [][]metav1.Object, missing []error) error {
	first := &o.targets[0]
	named := len(first.named())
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
		p := printer{getOptions: o, kind: o.targets[i].kind, table: table{out: w}, qualify: len(groups) > 1}
		if err := p.print(objects); err != nil {
			return err
		}
	}
	return nil
}

func (o *getOptions) follow(cmd *cobra.Command, c *client.Client, t *target) error {
	p := printer{getOptions: o, kind: t.kind, table: table{out: cmd.OutOrStdout()}}
	selection, named := t.selection(), t.named()
	if len(t.filed) > 0 {
		selection.Namespace = t.filed[0].Namespace
		if slices.ContainsFunc(t.filed, func(pod commands.Get) bool { return pod.Namespace != t.filed[0].Namespace }) {
			selection.Namespace = ""
		}
	}
	for objects, err := range watchObjects(cmd.Context(), c, t.kind, selection) {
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
