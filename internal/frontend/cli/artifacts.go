package cli

import (
	"context"
	"fmt"
	"path"
	"strconv"
	"strings"

	"github.com/bmatcuk/doublestar/v4"
	"github.com/spf13/cobra"

	"github.com/cellactor/cellactor/client"
	"github.com/cellactor/cellactor/commands"
	"github.com/cellactor/cellactor/events"
	"github.com/cellactor/cellactor/internal/kube/podspec"
	"github.com/cellactor/cellactor/internal/system/filetree"
)

type artifactsOptions struct {
	target
	uid, dir string
	index    indexFlag
}

func newArtifacts(globals *Globals) *cobra.Command {
	cmd := &cobra.Command{
		Use:     "artifacts",
		Short:   "List and fetch the files that a pod or a Job has saved",
		Example: "  cellactor artifacts ls build\n  cellactor artifacts get build -o results",
		RunE:    needSubcommand,
	}
	cmd.AddCommand(newArtifactsList(globals), newArtifactsGet(globals))
	return cmd
}

func (o *artifactsOptions) addFlags(cmd *cobra.Command) {
	addNamespaceFlag(cmd, &o.namespaceFlag)
	cmd.Flags().StringVar(&o.uid, "uid", "", "which of the pods that have had the name (default the latest)")
	o.index.addFlag(cmd)
}

func newArtifactsList(globals *Globals) *cobra.Command {
	var o artifactsOptions
	cmd := &cobra.Command{
		Use:               "ls (POD | job/NAME)",
		Aliases:           []string{"list"},
		Short:             "List the files of a pod's artifacts",
		Long:              "List the files of a pod's artifacts. The pod may be deleted or expired. describe pod has each artifact's digest.",
		Example:           "  cellactor artifacts ls build",
		ValidArgsFunction: completeTarget(globals, &o.target),
		RunE: func(cmd *cobra.Command, args []string) error {
			if len(args) != 1 {
				return usageError(cmd, "name one pod or Job")
			}
			if namesJob(args[0]) {
				return o.listJob(cmd, globals, args[0])
			}
			c, results, err := o.find(cmd, globals, args[0])
			if err != nil {
				return err
			}
			return o.list(cmd, c, results)
		},
	}
	o.addFlags(cmd)
	return cmd
}

func newArtifactsGet(globals *Globals) *cobra.Command {
	var o artifactsOptions
	cmd := &cobra.Command{
		Use:   "get (POD | job/NAME) [PATH] -o DIR",
		Short: "Fetch a pod's artifacts",
		Long: `Fetch a pod's artifacts, or the part of them at PATH. Files keep their paths, so /out/a.txt
arrives as DIR/out/a.txt. The pod may be deleted or expired. If an artifact is missing,
the others are still fetched, and the exit code is 1.

A Job's files arrive below DIR/INDEX, from each index's successful try, or else from its
last. The exit code is 1 if the Job has failed or has not finished.`,
		Example: `  cellactor artifacts get build -o results
  cellactor artifacts get job/sweep -o results
  cellactor artifacts get build /src/out/report.xml -o results`,
		ValidArgsFunction: completeTarget(globals, &o.target),
		RunE: func(cmd *cobra.Command, args []string) error {
			switch {
			case len(args) < 1 || len(args) > 2:
				return usageError(cmd, "name one pod, and at most one path")
			case o.dir == "":
				return usageError(cmd, "say with -o DIR where the files go")
			}
			if err := checkWritable(o.dir, true); err != nil {
				return err
			}
			part := path.Join("/", path.Join(args[1:]...))
			if namesJob(args[0]) {
				return o.getJob(cmd, globals, args[0], part)
			}
			c, results, err := o.find(cmd, globals, args[0])
			if err != nil {
				return err
			}
			return o.get(cmd, c, results, part)
		},
	}
	o.addFlags(cmd)
	cmd.Flags().StringVarP(&o.dir, "output", "o", "", "the directory to write to; it is made if need be")
	return cmd
}

func (o *artifactsOptions) find(cmd *cobra.Command, globals *Globals, name string) (*client.Client, commands.FilesOfPod, error) {
	var none commands.FilesOfPod
	if cmd.Flags().Changed("index") {
		return nil, none, usageError(cmd, "--index needs job/NAME")
	}
	if !strings.Contains(name, "/") {
		name = "pod/" + name
	}
	if err := o.parsePods(cmd, []string{name}); err != nil {
		return nil, none, err
	}
	c, err := globals.connectToFollow(cmd)
	if err != nil {
		return nil, none, err
	}
	pod := o.named()[0]
	pod.UID = o.uid
	results, err := c.PodFiles(cmd.Context(), pod)
	return c, results, err
}

// lacks says which artifacts at or around a path are not there.
func (o *artifactsOptions) lacks(results commands.FilesOfPod, part string) (lacks []error) {
	for _, missing := range results.Missing {
		if covers(part, missing.Path) || isBelow(part, baseOf(missing.Path)) {
			lacks = append(lacks, notSaved(missing))
		}
	}
	switch {
	case !podspec.IsFinal(results.Phase):
		lacks = append(lacks, fmt.Errorf("pod/%s has not finished, and an artifact is saved when its container ends", o.names[0]))
	case len(results.Saved)+len(results.Missing) == 0:
		lacks = append(lacks, fmt.Errorf("pod/%s has no artifacts; it never ran, or named none with --artifact or %s",
			o.names[0], podspec.ArtifactsAnnotation))
	}
	return lacks
}

func (o *artifactsOptions) list(cmd *cobra.Command, c *client.Client, results commands.FilesOfPod) error {
	const rowsAtOnce = 1000
	out := &table{out: cmd.OutOrStdout()}
	var rows [][]string
	if len(results.Saved) > 0 {
		rows = append(rows, []string{"CONTAINER", "MODE", "SIZE", "PATH"})
	}
	var failures []error
	for _, saved := range results.Saved {
		if saved.Tree.Entries == 0 {
			warn(cmd.ErrOrStderr(), "%s matched nothing", saved.Path)
		}
		err := c.ListTree(cmd.Context(), o.namespace(), saved.Tree, func(entry client.FileEntry) (err error) {
			rows = append(rows, entryRow(saved.Container, entry))
			if len(rows) == rowsAtOnce {
				err, rows = out.print(rows...), nil
			}
			return err
		})
		if commands.CodeOf(err) == commands.NotFound {
			failures = append(failures, fmt.Errorf("%s: %w", saved.Path, err))
		} else if err != nil {
			return err
		}
	}
	if err := out.print(rows...); err != nil {
		return err
	}
	for _, lack := range o.lacks(results, "/") {
		warn(cmd.ErrOrStderr(), "%v", lack)
	}
	return report(cmd.ErrOrStderr(), failures)
}

func entryRow(container string, entry client.FileEntry) []string {
	name := path.Join("/", entry.Path)
	switch mode := entry.Mode.Perm().String()[1:]; entry.Type {
	case filetree.Dir:
		return []string{container, "d" + mode, "-", name}
	case filetree.Symlink:
		return []string{container, "l" + mode, "-", name + " -> " + entry.Target}
	default:
		return []string{container, "-" + mode, strconv.FormatInt(entry.Size, 10), name}
	}
}

func (o *artifactsOptions) get(cmd *cobra.Command, c *client.Client, results commands.FilesOfPod, part string) error {
	var failures []error
	var total events.Tree
	found := false
	for _, saved := range results.Saved {
		options, size := client.DownloadOptions{Namespace: o.namespace()}, saved.Tree
		var err error
		switch {
		case covers(part, saved.Path):
		case isBelow(part, baseOf(saved.Path)):
			options.Path = part
			if size, err = measure(cmd.Context(), c, options, saved.Tree); err == nil && size.Entries == 0 {
				continue
			}
		default:
			continue
		}
		found = true
		if err == nil {
			err = fetchTree(cmd, c, saved.Path, saved.Tree, o.dir, options)
		}
		switch {
		case cmd.Context().Err() != nil:
			return cmd.Context().Err()
		case err != nil:
			failures = append(failures, err)
		case size.Entries == 0:
			warn(cmd.ErrOrStderr(), "%s matched nothing", saved.Path)
		default:
			total.Size, total.Entries = total.Size+size.Size, total.Entries+size.Entries
		}
	}
	if total.Entries > 0 {
		cmd.PrintErrf("downloaded to %s: %s\n", printable(o.dir), treeSize(total))
	}
	failures = append(failures, o.lacks(results, part)...)
	if !found && len(failures) == 0 {
		return fmt.Errorf("the artifacts of pod/%s have no %q; cellactor artifacts ls lists them", o.names[0], part)
	}
	return report(cmd.ErrOrStderr(), failures)
}

// measure counts the part of a tree that a download would fetch.
func measure(ctx context.Context, c *client.Client, options client.DownloadOptions, tree events.Tree) (part events.Tree, err error) {
	err = c.ListTree(ctx, options.Namespace, tree, func(entry client.FileEntry) error {
		if isBelow(path.Join("/", entry.Path), options.Path) {
			part.Size += entry.Size
			part.Entries++
		}
		return nil
	})
	return part, err
}

// baseOf gives the path below which all of an artifact lies.
func baseOf(artifact string) string {
	if podspec.IsPattern(artifact) {
		artifact, _ = doublestar.SplitPattern(artifact)
	}
	return artifact
}

// covers reports whether a path asks for all of an artifact.
func covers(part, artifact string) bool { return part == artifact || isBelow(baseOf(artifact), part) }

func isBelow(name, dir string) bool { return dir == "/" || filetree.Within(name, dir) }

func notSaved(missing events.ArtifactMissing) error {
	return oneLine{fmt.Errorf("the artifact %s was not saved: %s", missing.Path, missing.Message)}
}
