package commands

import "github.com/cellactor/cellactor/events"

// PodFiles is what went into a pod, and what came out of it.
type PodFiles struct {
	Inputs  []events.Input           `json:"inputs,omitempty"`
	Saved   []events.ArtifactSaved   `json:"saved,omitempty"`
	Missing []events.ArtifactMissing `json:"missing,omitempty"`
	// CachesSaved and CachesNotSaved leave out a cache that the pod did not change.
	CachesSaved    []events.CacheSaved    `json:"cachesSaved,omitempty"`
	CachesNotSaved []events.CacheNotSaved `json:"cachesNotSaved,omitempty"`
}
