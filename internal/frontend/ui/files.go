package ui

import (
	"errors"
	"net/http"
	"path"

	"github.com/cellactor/cellactor/actors/pod"
	"github.com/cellactor/cellactor/client"
	"github.com/cellactor/cellactor/commands"
	"github.com/cellactor/cellactor/events"
	"github.com/cellactor/cellactor/internal/history/audit"
	"github.com/cellactor/cellactor/internal/system/filetree"
)

const maxListedFiles = 200

// A tree is one of a pod's inputs or artifacts. One without a digest has a note that says why.
type tree struct {
	Role string `json:"role"`
	Name string `json:"name"`
	Note string `json:"note,omitempty"`
	events.Tree
}

func treesOf(files commands.PodFiles) (trees []tree) {
	for _, input := range files.Inputs {
		name := input.Volume
		if input.From != "" {
			name += ", from " + input.From
		}
		if input.NotFilled != "" {
			trees = append(trees, tree{Role: "Input", Name: name, Note: clip("Not filled: " + input.NotFilled)})
		} else if len(input.Trees) == 0 {
			trees = append(trees, tree{Role: "Input", Name: name, Note: "Empty"})
		}
		for _, stored := range input.Trees {
			trees = append(trees, tree{Role: "Input", Name: name, Tree: stored})
		}
	}
	for _, saved := range files.Saved {
		trees = append(trees, tree{Role: "Artifact", Name: saved.Container + ":" + saved.Path, Tree: saved.Tree})
	}
	for _, missing := range files.Missing {
		trees = append(trees, tree{Role: "Artifact", Name: missing.Container + ":" + missing.Path, Note: clip("Missing: " + missing.Message)})
	}
	return trees
}

// ofTree serves a tree only if the lane's pod has had it.
func ofTree(serve func(http.ResponseWriter, *http.Request, *link, *lane, events.Tree)) laneHandler {
	return func(w http.ResponseWriter, r *http.Request, from *link, l *lane) {
		var found events.Tree
		err := replay(r.Context(), from.history, l, everyCommit, func(_ *audit.Commit, seen sight) {
			if s, isPod := seen.folded.(*pod.State); isPod {
				for _, each := range treesOf(s.Files) {
					if each.Digest == r.PathValue("digest") {
						found = each.Tree
					}
				}
			}
		})
		switch {
		case err != nil:
			answer(w, nil, err)
		case found.Digest == "":
			http.Error(w, "the pod has no such input or artifact", http.StatusNotFound)
		default:
			serve(w, r, from, l, found)
		}
	}
}

// A listing has the first files and links of a tree.
type listing struct {
	Files   []file `json:"files"`
	Clipped bool   `json:"clipped"`
}

type file struct {
	// Entry is its place in the tree. A download names that, since a path need not be UTF-8.
	Entry  int    `json:"entry"`
	Path   string `json:"path"`
	Size   int64  `json:"size"`
	Target string `json:"target,omitempty"`
}

var errEnough = errors.New("the rest of the tree is not needed")

func serveListing(w http.ResponseWriter, r *http.Request, from *link, l *lane, stored events.Tree) {
	listed, place := listing{Files: []file{}}, 0
	err := from.client.ListTree(r.Context(), l.Namespace, stored, func(entry client.FileEntry) error {
		switch {
		case entry.Type == filetree.Dir:
		case len(listed.Files) == maxListedFiles:
			listed.Clipped = true
			return errEnough
		default:
			listed.Files = append(listed.Files, file{place, path.Clean(entry.Path), entry.Size, entry.Target})
		}
		place++
		return nil
	})
	if errors.Is(err, errEnough) {
		err = nil
	}
	answer(w, listed, err)
}
