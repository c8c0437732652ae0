package cli

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/spf13/cobra"

	"github.com/cellactor/cellactor/client"
	"github.com/cellactor/cellactor/commands"
	"github.com/cellactor/cellactor/events"
	"github.com/cellactor/cellactor/internal/api/files"
	"github.com/cellactor/cellactor/internal/history/audit"
)

// A storedTree is a tree in its namespace.
type storedTree struct {
	namespace string
	events.Tree
}

// verifyTrees reads each tree that the history records, once. One that has expired or was dropped is no failure.
func (r *reading) verifyTrees(cmd *cobra.Command) error {
	ctx := cmd.Context()
	trees, recordedBy, err := r.recordedTrees(ctx)
	if err != nil {
		return err
	}
	defer r.progress.Clear()
	var failures []error
	var whole, gone int
	var bytes int64
	for i, tree := range trees {
		r.progress.Set("checking the files: %d of %d, %s so far", i, len(trees), byteSize(bytes))
		err := r.client.VerifyTree(ctx, tree.namespace, tree.Tree)
		switch code := commands.CodeOf(err); {
		case err == nil:
			whole++
			bytes += tree.Size
		case ctx.Err() != nil || errors.Is(err, client.ErrNoController) || code == commands.Unavailable || code == commands.Forbidden:
			return err
		case code == commands.NotFound && !isLostArtifact(recordedBy[tree], err) && !r.isCurrent(ctx, recordedBy[tree], tree.Tree):
			gone++
		default:
			failures = append(failures, fmt.Errorf("the files %s of %s are damaged: %w", tree.Digest, recordedBy[tree], oneLine{err}))
		}
	}
	r.progress.Clear()
	cmd.PrintErrf("checked %s of files: %d whole (%s), %d expired or dropped, %d damaged\n",
		Count(len(trees), "tree"), whole, byteSize(bytes), gone, len(failures))
	return report(cmd.ErrOrStderr(), failures)
}

// isLostArtifact leaves out the other kinds, whose loss matters only while they are current.
func isLostArtifact(recordedBy events.Key, err error) bool {
	return recordedBy.Kind == events.KindPod && files.IsLost(err)
}

// isCurrent reports whether an upload, a cache or a loaded tag still has the tree, which must then be in the store.
func (r *reading) isCurrent(ctx context.Context, key events.Key, tree events.Tree) bool {
	if key.Kind == events.KindPod {
		return false
	}
	if tree.Scope == files.Images {
		images, _ := r.client.Images(ctx) // Without an answer it counts as gone, as an upload does.
		return slices.ContainsFunc(images, func(image commands.Image) bool {
			return slices.Contains(treesOf(events.ImageLoaded{Image: image.LoadedImage}), tree)
		})
	}
	object, err := objectsOf(r.client, key.Kind).Get(ctx, commands.Get{Namespace: key.Namespace, Name: key.Name})
	set, isSet := object.(*commands.FileSet)
	return err == nil && isSet && set.Status.Tree == tree
}

// recordedTrees also gives, for each tree, the last upload or cache that had it, or else the first pod.
func (r *reading) recordedTrees(ctx context.Context) (trees []storedTree, by map[storedTree]events.Key, err error) {
	by = map[storedTree]events.Key{}
	for commit, err := range audit.Commits(ctx, r.joined, client.LogOptions{}) {
		if err != nil {
			return nil, nil, err
		}
		for _, event := range commit.Events {
			for _, tree := range treesOf(event) {
				stored := storedTree{commit.Namespace, tree}
				_, seen := by[stored]
				if !seen {
					trees = append(trees, stored)
				}
				if !seen || commit.Kind != events.KindPod {
					by[stored] = commit.Key()
				}
			}
		}
	}
	return trees, by, nil
}

func treesOf(event events.Event) (trees []events.Tree) {
	switch e := event.(type) {
	case events.InputsChosen:
		for _, input := range e.Inputs {
			trees = append(trees, input.Trees...)
		}
	case events.ImageLoaded:
		for _, variant := range e.Image.Variants {
			trees = append(trees, variant.Tree)
		}
	case events.ArtifactSaved:
		trees = append(trees, e.Tree)
	case events.CacheSaved:
		trees = append(trees, e.Tree)
	case events.UploadStored:
		trees = append(trees, e.Tree)
	case events.CachePublished:
		trees = append(trees, e.Tree)
	}
	return trees
}
