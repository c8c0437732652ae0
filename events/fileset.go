package events

import "fmt"

// UploadStored creates an upload, or gives it another tree.
type UploadStored struct {
	Tree Tree `json:"tree"`
	// Automatic marks an upload that is named by its digest, and is among the first to go when room is short.
	Automatic bool `json:"automatic,omitempty"`
}

// CachePublished gives a cache a new generation.
type CachePublished struct {
	Tree Tree   `json:"tree"`
	Pod  string `json:"pod"`
	// Order is the sequence of the pod's CacheSaved.
	Order uint64 `json:"order"`
}

// FilesUsed puts off the expiry of an upload or a cache. Uses that follow each other closely are recorded once.
type FilesUsed struct{}

// A Removal is why stored files have gone.
type Removal string

// The reasons.
const (
	RemovedByUser  Removal = "Deleted"
	RemovedByAge   Removal = "Expired"
	RemovedForRoom Removal = "Evicted"
)

// FilesRemoved ends an upload or a cache.
type FilesRemoved struct {
	Reason Removal `json:"reason"`
}

var fileSetEvents = []Event{UploadStored{}, CachePublished{}, FilesUsed{}, FilesRemoved{}}

func (UploadStored) event()   {}
func (CachePublished) event() {}
func (FilesUsed) event()      {}
func (FilesRemoved) event()   {}

// Sentence describes the event.
func (e UploadStored) Sentence() string {
	return fmt.Sprintf("Stored with %d bytes in %d entries, as %s", e.Tree.Size, e.Tree.Entries, e.Tree.Digest)
}

// Sentence describes the event.
func (e CachePublished) Sentence() string {
	return fmt.Sprintf("Got a generation of %d bytes from the pod %s, as %s", e.Tree.Size, e.Pod, e.Tree.Digest)
}

// Sentence describes the event.
func (FilesUsed) Sentence() string { return "Used, which puts off its expiry" }

// Sentence describes the event.
func (e FilesRemoved) Sentence() string { return "Removed, since it " + e.Reason.Phrase() }

// Phrase completes a sentence about the files.
func (r Removal) Phrase() string {
	switch r {
	case RemovedByAge:
		return "expired after files.maxAge"
	case RemovedForRoom:
		return "was dropped to make room in the file store"
	default:
		return "was deleted"
	}
}
