package cli

import (
	"strconv"

	"github.com/cellactor/cellactor/commands"
	"github.com/cellactor/cellactor/events"
)

// files shows what went into a pod, and what came out of it.
func (d *description) files(files commands.PodFiles) {
	var inputs, artifacts, caches [][]string
	for _, input := range files.Inputs {
		if input.NotFilled != "" {
			inputs = append(inputs, []string{input.Volume, input.From, "0", "0", "Not filled: " + input.NotFilled})
		} else if len(input.Trees) == 0 {
			inputs = append(inputs, []string{input.Volume, orNone(input.From), "0", "0", "<empty>"})
		}
		for _, tree := range input.Trees {
			inputs = append(inputs, treeRow(tree, input.Volume, input.From))
		}
	}
	for _, saved := range files.Saved {
		artifacts = append(artifacts, treeRow(saved.Tree, saved.Container, saved.Path))
	}
	for _, missing := range files.Missing {
		artifacts = append(artifacts, []string{missing.Container, missing.Path, "-", "-", "Missing: " + missing.Message})
	}
	for _, saved := range files.CachesSaved {
		caches = append(caches, treeRow(saved.Tree, saved.Volume))
	}
	for _, failed := range files.CachesNotSaved {
		caches = append(caches, []string{failed.Volume, "-", "-", "Not saved: " + failed.Message})
	}
	d.table("Inputs", []string{"Volume", "From", "Bytes", "Entries", "Digest"}, inputs)
	d.table("Artifacts", []string{"Container", "Path", "Bytes", "Entries", "Digest"}, artifacts)
	d.table("Caches Saved", []string{"Volume", "Bytes", "Entries", "Digest"}, caches)
}

func treeRow(tree events.Tree, first ...string) []string {
	return append(first, strconv.FormatInt(tree.Size, 10), strconv.Itoa(tree.Entries), tree.Digest)
}
