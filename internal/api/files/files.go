// Package files has the format of the file store, and the protocol by which clients and cells reach it.
//
// The store holds blobs, each named by its digest. A tree is one root blob, which names the blobs of an index and of a list.
// The index has a line for each entry. The list names the blobs that, joined, are the contents of all files.
// Times and modes are thus apart from contents, and a fresh checkout of a known tree sends only its index.
package files

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"regexp"
	"strings"

	"github.com/cellactor/cellactor/commands"
	"github.com/cellactor/cellactor/events"
)

const (
	// MaxBlob bounds one blob, and all the blobs of one request together.
	MaxBlob = 1 << 20
	// MaxBatch bounds the number of blobs in one request.
	MaxBatch = 256
	// DepositPart is below the 5 GB that S3 takes in one request.
	DepositPart = 4 << 30
)

// A scope is a part of a namespace's store. A tree has only blobs of its own scope, and a cell writes only to the scopes of its
// pod and of that pod's caches. A cell therefore gains nothing by naming another's digest.
const (
	// Uploads has what users have sent.
	Uploads = "uploads"
	// Images has the loaded images. It is in no namespace.
	Images = "images"
)

// CacheScope has the generations of a cache.
func CacheScope(key string) string { return "cache/" + key }

// PodScope has a pod's artifacts.
func PodScope(name, uid string) string { return "pod/" + name + "/" + uid }

// JobScope has the artifacts of all of a Job's indexes, copied into one tree.
func JobScope(name, uid string) string { return "job/" + name + "/" + uid }

// A Blob is a run of bytes in a scope.
type Blob struct {
	Digest string `json:"digest"`
	// Size is 0 in a get of a tree's root, whose size is not known.
	Size int `json:"size"`
}

var digestPattern = regexp.MustCompile(`^sha256:[0-9a-f]{64}$`)

// IsDigest reports whether text has the form of a digest.
func IsDigest(text string) bool { return digestPattern.MatchString(text) }

// BlobOf names some bytes.
func BlobOf(data []byte) Blob {
	sum := sha256.Sum256(data)
	return Blob{Digest: "sha256:" + hex.EncodeToString(sum[:]), Size: len(data)}
}

func (b Blob) valid() bool { return IsDigest(b.Digest) && b.Size > 0 && b.Size <= MaxBlob }

// An Op is what a Request asks for. Each is safe to repeat.
type Op string

// The operations.
const (
	// Offer asks which of the Blobs the scope lacks.
	Offer Op = "offer"
	// Put brings the Blobs, one after another in the data.
	Put Op = "put"
	// Get asks for the Blobs. The answer has them one after another in its data, or has a link to each.
	Get Op = "get"
	// Seal asks whether the Tree is whole, and keeps it for long enough to be recorded. It is refused as Conflict if a blob is missing.
	Seal Op = "seal"
	// Deposit asks for links to which a spot cell can put its journal, in parts of DepositPart bytes. Without S3 there are none.
	Deposit Op = "deposit"
)

// A Request is sent as a line of JSON, followed by Data as it is.
type Request struct {
	Op    Op     `json:"op"`
	Scope string `json:"scope"`
	Blobs []Blob `json:"blobs,omitempty"`
	// Tree is the tree to seal. In a get, it is the tree that has the blobs.
	Tree events.Tree `json:"tree,omitzero"`
	// Transfer tells one sender's saves apart, so that the blobs of one stay for as long as it goes on.
	Transfer uint16 `json:"transfer,omitempty"`
	// Places go with a put from a cell's runtime to its agent, and no further.
	Places []Place `json:"places,omitempty"`
	Data   []byte  `json:"-"`
}

// A Place says that Size bytes, from At in some data, are also at Offset in a file.
type Place struct {
	At     int    `json:"at"`
	Size   int    `json:"size"`
	File   string `json:"file"`
	Offset int64  `json:"offset,omitempty"`
}

// InOrder reports whether places follow each other within data of a length.
func InOrder(places []Place, length int) bool {
	end := 0
	for _, place := range places {
		if place.At < end || place.Size <= 0 || place.Size > length-place.At || place.Offset < 0 {
			return false
		}
		end = place.At + place.Size
	}
	return true
}

// A Response is sent as a Request is.
type Response struct {
	// Missing answers an offer, with places in its Blobs.
	Missing []int `json:"missing,omitempty"`
	// Links say where to put each of the Missing, or to get each blob, if the store is S3.
	Links []Link `json:"links,omitempty"`
	// MaxSize answers an offer, with the size of the largest tree that the store could take.
	MaxSize int64 `json:"maxSize,omitempty"`
	// Error is a refusal. A Call gives it as its error.
	Error *commands.Error `json:"error,omitempty"`
	Data  []byte          `json:"-"`
}

// A Link is a URL that is signed for one blob, and the headers that the signature covers.
type Link struct {
	URL    string            `json:"url"`
	Header map[string]string `json:"header,omitempty"`
}

// Lost completes a sentence about a tree that ought to be in the store, and is not whole.
const Lost = "is lost: the file store is damaged, or a restore has not brought it back"

// IsLost tells the refusal of such a tree from that of one which has expired or been dropped. Both are NotFound.
func IsLost(err error) bool {
	return commands.CodeOf(err) == commands.NotFound && strings.Contains(err.Error(), Lost)
}

// A Call asks the controller, for one namespace. It rides out an outage, so any error is final.
type Call func(context.Context, Request) (Response, error)
