package cli

import (
	"cmp"
	"os"
	"regexp"
	"slices"
	"sync/atomic"

	"github.com/spf13/cobra"

	"github.com/cellactor/cellactor/client"
)

// remotePath matches [NAMESPACE/]POD:PATH. It does not match a path that starts with a dot or a slash.
var remotePath = regexp.MustCompile(`(?s)^(?:([a-z0-9][a-z0-9-]*)/)?([a-z0-9][a-z0-9.-]*):(.*)$`)

func newCopy(globals *Globals) *cobra.Command {
	var o processOptions
	cmd := &cobra.Command{
		Use:   "cp (LOCAL POD:PATH | POD:PATH LOCAL) [-c CONTAINER]",
		Short: "Copy files into or out of a running or kept pod",
		Long: `Copy a file or a directory into or out of a pod that runs, or whose cell is kept. The
image needs no tar. As with cp -r, the copy goes into a target that is a directory, and
otherwise gets the target's name. A source that ends in /. stands for its contents.

POD may be NAMESPACE/POD. Put ./ before a local path that has a colon.`,
		Example: `  cellactor cp ./site web:/srv
  cellactor cp web:/var/log/nginx ./logs -c proxy
  cellactor cp ci/build:/src/out/. .`,
		RunE: func(cmd *cobra.Command, args []string) error {
			if len(args) != 2 || slices.Contains(args, "") {
				return usageError(cmd, "name a source and a target")
			}
			from, to := remotePath.FindStringSubmatch(args[0]), remotePath.FindStringSubmatch(args[1])
			if _, err := os.Lstat(args[0]); err == nil && to != nil {
				from = nil
			}
			switch {
			case (from == nil) == (to == nil):
				return usageError(cmd, "exactly one of the two must be POD:PATH; put ./ before a local path that has a colon")
			case slices.Contains(args, "-"):
				return usageError(cmd, "cp takes no stream; use exec -i, or write ./- for a file of that name")
			case to != nil:
				return o.copyFiles(cmd, globals, to, args[0], true)
			}
			return o.copyFiles(cmd, globals, from, args[1], false)
		},
	}
	addNamespaceFlag(cmd, &o.namespaceFlag)
	cmd.Flags().StringVarP(&o.container, "container", "c", "", "the container (default the first)")
	cmd.Flags().BoolVarP(&o.quiet, "quiet", "q", false, "print no summary")
	return cmd
}

// copyFiles takes a match of remotePath.
func (o *processOptions) copyFiles(cmd *cobra.Command, globals *Globals, match []string, local string, inward bool) error {
	namespace, name, remote := match[1], match[2], cmp.Or(match[3], ".")
	switch {
	case namespace == "" || namespace == "pod": // Every other command takes pod/NAME.
	case o.namespaceFlag != "" && o.namespaceFlag != namespace:
		return usageError(cmd, "%s and --namespace %s name different namespaces", match[0], o.namespaceFlag)
	default:
		o.namespaceFlag = namespace
	}
	c, pod, container, err := o.find(cmd, globals, name)
	if err != nil {
		return err
	}
	what := match[0] + " to " + local
	if inward {
		what = local + " to " + match[0]
	}
	var moved atomic.Int64
	var special []string
	progress := NewProgress(cmd.ErrOrStderr())
	progress.Set("copying %s", what)
	var outside []string
	options := client.CopyOptions{
		OnOutsideLink: func(name string) { outside = append(outside, name) },
		OnSpecial:     func(name string) { special = append(special, name) },
		OnProgress: func(bytes int64) {
			moved.Store(bytes)
			progress.Set("%s: copying %s", byteSize(bytes), what)
		},
	}
	if inward {
		err = c.CopyTo(cmd.Context(), client.TargetOf(pod), container.Name, local, remote, options)
	} else {
		err = c.CopyFrom(cmd.Context(), client.TargetOf(pod), container.Name, remote, local, options)
	}
	progress.Clear()
	warnOfOutsideLinks(cmd.ErrOrStderr(), outside)
	if err != nil {
		return oneLine{err}
	}
	warnOfSpecial(cmd.ErrOrStderr(), special)
	o.note(cmd, "copied %s: %s moved", what, byteSize(moved.Load()))
	return nil
}
