package events

import "time"

// A Tree is a set of files in the file store. Its namespace is that of the entity that records it.
type Tree struct {
	// Scope is the part of the namespace's store that holds it: "uploads", "images", "cache/KEY", "pod/NAME/UID" or "job/NAME/UID".
	Scope string `json:"scope"`
	// Digest is "sha256:HEX", and covers the names, modes, times and contents of all files.
	Digest string `json:"digest"`
	// Size adds up the bytes of the files. Entries counts the files, directories and links.
	Size    int64 `json:"size"`
	Entries int   `json:"entries"`
}

// An Input is what one of a pod's volumes is filled with.
type Input struct {
	Volume string `json:"volume"`
	// From is "upload/NAME", "pod/NAME", "job/NAME" or "cache/KEY". It is empty for a cache that has no generation yet.
	From string `json:"from,omitempty"`
	// Trees are unpacked over each other, in this order.
	Trees []Tree `json:"trees,omitempty"`
	// NotFilled says why a cache has started empty after all.
	NotFilled string `json:"notFilled,omitempty"`
}

// InputsChosen fixes what some of the pod's volumes get. Uploads and artifacts are chosen once, before the
// pod asks for a cell. Caches are chosen in each attempt, and once more, with no trees, if the node could not fill them.
type InputsChosen struct {
	Inputs []Input `json:"inputs"`
}

// An Artifact is a path or a pattern in a container, whose files are saved when that container ends.
type Artifact struct {
	Container string `json:"container"`
	Path      string `json:"path"`
}

// ArtifactSaved says that all files of an artifact are in the file store, under their paths from the container's root.
type ArtifactSaved struct {
	Artifact
	Tree Tree `json:"tree"`
}

// ArtifactMissing says why an attempt has left no files for an artifact.
type ArtifactMissing struct {
	Artifact
	Message string `json:"message"`
}

// CacheSaved says that a cache volume of a pod that succeeded is in the file store. It is yet to be published.
type CacheSaved struct {
	Volume string `json:"volume"`
	Tree   Tree   `json:"tree"`
}

// CacheNotSaved says why a cache volume could not be stored. The pod succeeds all the same.
type CacheNotSaved struct {
	Volume  string `json:"volume"`
	Message string `json:"message"`
}

// CacheOffered says that the cache has answered the pod's offer of a saved volume.
type CacheOffered struct {
	Volume string `json:"volume"`
}

// CellKept says that a failed pod holds on to its cell, so that a user can look into it.
type CellKept struct {
	Until time.Time `json:"until"`
}

// KeepEnded says that a kept cell is being given back.
type KeepEnded struct {
	Message string `json:"message"`
}

var podFileEvents = []Event{
	InputsChosen{}, ArtifactSaved{}, ArtifactMissing{}, CacheSaved{}, CacheNotSaved{}, CacheOffered{}, CellKept{}, KeepEnded{},
}

func (InputsChosen) event()    {}
func (ArtifactSaved) event()   {}
func (ArtifactMissing) event() {}
func (CacheSaved) event()      {}
func (CacheNotSaved) event()   {}
func (CacheOffered) event()    {}
func (CellKept) event()        {}
func (KeepEnded) event()       {}
