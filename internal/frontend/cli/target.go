package cli

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/cellactor/cellactor/client"
	"github.com/cellactor/cellactor/commands"
	"github.com/cellactor/cellactor/events"
)

// A target is the objects that a command's arguments and flags pick.
type target struct {
	kind          events.Kind
	names         []string
	namespaceFlag string
	allNamespaces bool
	selector      string
	fieldSelector string
	all           bool
	paths         []string
	// filed holds the objects of the manifests at paths.
	filed []commands.Get
	// besideJobs says that the selector leaves the pods of Jobs to another target, so that it may match none.
	besideJobs bool
}

func addNamespaceFlag(cmd *cobra.Command, namespace *string) {
	cmd.Flags().StringVarP(namespace, "namespace", "n", "", `the namespace (default "default", or the user's only one)`)
}

func (t *target) addFlags(cmd *cobra.Command) {
	t.addSelectorFlags(cmd)
	addFilenameFlag(cmd, &t.paths)
}

func (t *target) addSelectorFlags(cmd *cobra.Command) {
	addNamespaceFlag(cmd, &t.namespaceFlag)
	cmd.Flags().BoolVarP(&t.allNamespaces, "all-namespaces", "A", false, "look in every namespace")
	cmd.Flags().StringVarP(&t.selector, "selector", "l", "", "a label selector, such as app=web or 'tier in (a,b)'")
	cmd.Flags().StringVar(&t.fieldSelector, "field-selector", "", "a field selector, such as status.phase=Running")
}

// parseEach gives a target for each type that the arguments or the manifests name.
func (t target) parseEach(cmd *cobra.Command, args []string) ([]target, error) {
	if len(t.paths) > 0 {
		return t.parseFiles(cmd, args)
	}
	lists := [][]string{args}
	if len(args) > 0 && !strings.Contains(args[0], "/") {
		lists = nil
		for alias := range strings.SplitSeq(args[0], ",") {
			lists = append(lists, slices.Concat([]string{alias}, args[1:]))
		}
	}
	var targets []target
	for _, list := range lists {
		one := t
		if err := one.parse(cmd, list); err != nil {
			return nil, err
		}
		if !slices.ContainsFunc(targets, func(earlier target) bool { return earlier.kind == one.kind }) {
			targets = append(targets, one)
		}
	}
	return targets, nil
}

// parse reads "TYPE [NAME...]", "TYPE/NAME...", or the pods of the manifests.
func (t *target) parse(cmd *cobra.Command, args []string) error {
	if len(t.paths) > 0 {
		targets, err := t.parseFiles(cmd, args)
		if err != nil {
			return err
		}
		*t = targets[max(0, slices.IndexFunc(targets, func(one target) bool { return one.kind == events.KindPod }))]
		return nil
	}
	if len(args) == 0 {
		return usageError(cmd, "say which type: %s", inWords(plurals(), "or"))
	}
	typed := strings.Contains(args[0], "/")
	for i, arg := range args {
		alias, name, slashed := strings.Cut(arg, "/")
		kind, known := resourceNamed(alias)
		switch {
		case slashed != typed:
			return usageError(cmd, "write either TYPE NAME... or TYPE/NAME...")
		case !typed && i > 0:
			name, kind = arg, t.kind
		case !known:
			return usageError(cmd, "unknown type %q: there are %s, as in pod/NAME", alias, inWords(plurals(), "and"))
		case i > 0 && kind != t.kind:
			return usageError(cmd, "name objects of one type at a time")
		}
		t.kind = kind
		if !typed && i == 0 {
			continue
		}
		if name == "" {
			return usageError(cmd, "a name is empty")
		}
		if !slices.Contains(t.names, name) {
			t.names = append(t.names, name)
		}
	}
	if _, err := labels.Parse(t.selector); err != nil {
		return fmt.Errorf("--selector: %w", err)
	}
	if _, err := fields.ParseSelector(t.fieldSelector); err != nil {
		return fmt.Errorf("--field-selector: %w", err)
	}
	if len(t.names) > 0 && (t.hasSelector() || t.all || t.allNamespaces && t.kind.Namespaced()) {
		return usageError(cmd, "names cannot be combined with a selector, --all or --all-namespaces")
	}
	return nil
}

func (t target) parseFiles(cmd *cobra.Command, args []string) ([]target, error) {
	if len(args) > 0 || t.selector != "" || t.fieldSelector != "" || t.all || t.allNamespaces {
		return nil, usageError(cmd, "-f cannot be combined with names, a selector, --all or --all-namespaces")
	}
	inputs, err := readInputs(cmd, t.paths, t.namespaceFlag)
	if err != nil {
		return nil, err
	}
	var targets []target
	for _, in := range inputs {
		if in.object.GetName() == "" {
			return nil, in.blame(fmt.Errorf("metadata.name: is required to %s a %s", cmd.Name(), in.kind.Name))
		}
		at := slices.IndexFunc(targets, func(one target) bool { return one.kind == in.kind.Name })
		if at < 0 {
			t.kind = in.kind.Name
			at, targets = len(targets), append(targets, t)
		}
		targets[at].filed = append(targets[at].filed, client.TargetOf(in.object))
	}
	return targets, nil
}

// hasSelector is false for a selector that is only blanks or commas.
func (t *target) hasSelector() bool {
	return strings.Trim(t.selector+t.fieldSelector, ", \t\r\n") != ""
}

// named gives the objects that arguments or manifests name.
func (t *target) named() []commands.Get {
	named := slices.Clone(t.filed)
	for _, name := range t.names {
		named = append(named, commands.Get{Namespace: t.namespace(), Name: name})
	}
	return named
}

// parsePods is for commands that act on pods, and never on all by default.
func (t *target) parsePods(cmd *cobra.Command, args []string) error {
	if len(args)+len(t.paths) == 0 {
		args = []string{"pods"}
	}
	switch err := t.parse(cmd, args); {
	case err != nil:
		return err
	case t.kind != events.KindPod:
		return usageError(cmd, "%s works on pods only", cmd.Name())
	}
	return t.requireChoice(cmd)
}

// requireChoice keeps a command from acting on everything by default.
func (t *target) requireChoice(cmd *cobra.Command) error {
	if len(t.named()) == 0 && !t.hasSelector() && !t.all {
		return usageError(cmd, "name the %ss, or pass --selector or --all", t.kind)
	}
	return nil
}

func (t *target) namespace() string {
	if t.allNamespaces || t.kind != "" && !t.kind.Namespaced() {
		return ""
	}
	return cmp.Or(t.namespaceFlag, commands.DefaultNamespace)
}

func (t *target) selection() client.Selection {
	return client.Selection{Namespace: t.namespace(), LabelSelector: t.selector, FieldSelector: t.fieldSelector}
}

func (t *target) noteNothingFound(w io.Writer) {
	if namespace := t.namespace(); namespace != "" {
		fmt.Fprintf(w, "No resources found in %s namespace.\n", printable(namespace))
	} else {
		fmt.Fprintln(w, "No resources found")
	}
}

// fetch gives the target's objects, and a refusal for each name not found.
func fetch(ctx context.Context, c *client.Client, t *target) (found []metav1.Object, missing []error, err error) {
	named := t.named()
	if len(named) == 0 {
		found, err = objectsOf(c, t.kind).List(ctx, t.selection())
		return found, nil, err
	}
	for _, name := range named {
		switch object, err := getObject(ctx, c, t.kind, commands.Get{Namespace: name.Namespace, Name: name.Name}); {
		case commands.CodeOf(err) == commands.NotFound:
			missing = append(missing, err)
		case err != nil:
			return nil, nil, err
		default:
			found = append(found, object)
		}
	}
	return found, missing, nil
}

// report prints each failure, and fails if there is one.
func report(w io.Writer, failures []error) error {
	for _, failure := range failures {
		printError(w, failure)
	}
	if len(failures) > 0 {
		return errReported
	}
	return nil
}

const completionTimeout = time.Second

// completeTarget offers the types, and then the names of that type.
func completeTarget(globals *Globals, t *target, types ...string) cobra.CompletionFunc {
	return func(cmd *cobra.Command, args []string, _ string) ([]string, cobra.ShellCompDirective) {
		if len(args) == 0 && len(types) > 0 {
			return types, cobra.ShellCompDirectiveNoFileComp
		}
		ctx, cancel := context.WithTimeout(cmd.Context(), completionTimeout)
		defer cancel()
		c, err := globals.Connect(ctx)
		if err != nil {
			return nil, cobra.ShellCompDirectiveNoFileComp
		}
		kind := events.KindPod
		if len(types) > 0 {
			named, _ := resourceNamed(args[0])
			kind = cmp.Or(named, kind)
		}
		objects, _ := objectsOf(c, kind).List(ctx, t.selection()) // A failure only leaves nothing to offer.
		var names []string
		for _, object := range objects {
			names = append(names, object.GetName())
		}
		return names, cobra.ShellCompDirectiveNoFileComp
	}
}
