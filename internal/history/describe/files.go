package describe

import (
	"fmt"
	"strings"
	"time"

	"github.com/cellactor/cellactor/events"
)

func ofPodFiles(event events.Event) string {
	switch e := event.(type) {
	case events.InputsChosen:
		var inputs []string
		for _, input := range e.Inputs {
			inputs = append(inputs, input.Volume+" gets "+Input(input))
		}
		return because("Chose its inputs", strings.Join(inputs, "; "))
	case events.ArtifactSaved:
		return fmt.Sprintf("Saved the artifact %s of %s: %s", e.Path, e.Container, Tree(e.Tree))
	case events.ArtifactMissing:
		return because(fmt.Sprintf("Did not save the artifact %s of %s", e.Path, e.Container), e.Message)
	case events.CacheSaved:
		return fmt.Sprintf("Saved the cache volume %s: %s", e.Volume, Tree(e.Tree))
	case events.CacheNotSaved:
		return because("Did not save the cache volume "+e.Volume, e.Message)
	case events.CacheOffered:
		return fmt.Sprintf("Offered the volume %s to its cache", e.Volume)
	case events.CellKept:
		return "Keeps its node for debugging until " + e.Until.UTC().Format(time.RFC3339)
	case events.KeepEnded:
		return because("Stopped keeping its node", e.Message)
	}
	return ""
}

// Tree gives a tree's size and digest.
func Tree(tree events.Tree) string {
	return fmt.Sprintf("%d entries, %d bytes, %s", tree.Entries, tree.Size, tree.Digest)
}

// Input says where a volume's files are from, and which they are.
func Input(input events.Input) string {
	if input.NotFilled != "" {
		return "an empty cache in place of " + input.From + aside(input.NotFilled)
	}
	if input.From == "" {
		return "an empty cache"
	}
	var trees []string
	for _, tree := range input.Trees {
		trees = append(trees, Tree(tree))
	}
	return input.From + aside(strings.Join(trees, " and "))
}
