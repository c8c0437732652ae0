package files

import (
	"bytes"
	"encoding/json"
	"slices"

	"github.com/cellactor/cellactor/commands"
)

// Encode gives the request's bytes.
func (r Request) Encode() []byte { return join(r, r.Data) }

// Encode gives the response's bytes.
func (r Response) Encode() []byte { return join(r, r.Data) }

func join[Head Request | Response](head Head, data []byte) []byte {
	line, _ := json.Marshal(head) // Strings and numbers cannot fail.
	return slices.Concat(line, []byte{'\n'}, data)
}

// DecodeRequest undoes Encode, and refuses a request that is past a limit. It does not check a put's digests.
func DecodeRequest(body []byte) (Request, error) {
	var r Request
	line, data, _ := bytes.Cut(body, []byte{'\n'})
	decoder := json.NewDecoder(bytes.NewReader(line))
	decoder.DisallowUnknownFields()
	if err := decoder.Decode(&r); err != nil {
		return r, commands.Refuse(commands.Invalid, "the request does not start with a line of JSON that can be read: %v", err)
	}
	r.Data = data
	return r, r.check()
}

func (r Request) check() error {
	total := 0
	for _, blob := range r.Blobs {
		if r.Op == Get && blob.Size == 0 {
			blob.Size = MaxBlob
		}
		if !blob.valid() {
			return commands.RefuseField("blobs", "each needs a digest of the form sha256:HEX, and a size from 1 to %d", MaxBlob)
		}
		total += blob.Size
	}
	switch {
	case !slices.Contains([]Op{Offer, Put, Get, Seal, Deposit}, r.Op):
		return commands.RefuseField("op", "is offer, put, get, seal or deposit")
	case len(r.Blobs) > MaxBatch || total > MaxBlob:
		return commands.Refuse(commands.TooLarge, "a request takes at most %d blobs, of %d bytes together", MaxBatch, MaxBlob)
	case r.Op == Put && len(r.Data) != total, r.Op != Put && len(r.Data) > 0:
		return commands.Refuse(commands.Invalid, "only a put has data, which is as long as its blobs together")
	case !InOrder(r.Places, len(r.Data)):
		return commands.RefuseField("places", "must follow each other within the data")
	case r.Op == Seal && !IsDigest(r.Tree.Digest):
		return commands.RefuseField("tree.digest", "must have the form sha256:HEX")
	}
	return nil
}

// DecodeResponse undoes Encode, and gives a refusal as the error.
func DecodeResponse(body []byte) (Response, error) {
	var r Response
	line, data, _ := bytes.Cut(body, []byte{'\n'})
	if err := json.Unmarshal(line, &r); err != nil {
		return r, commands.Refuse(commands.Internal, "the file store's answer cannot be read: %v", err)
	}
	if r.Error != nil {
		return r, r.Error
	}
	r.Data = data
	return r, nil
}

// Split gives each blob's part of the data, and fails unless each part has its digest.
func Split(blobs []Blob, data []byte) ([][]byte, error) {
	parts := make([][]byte, len(blobs))
	for i, blob := range blobs {
		size := min(blob.Size, len(data))
		if blob.Size == 0 {
			size = len(data)
		}
		parts[i], data = data[:size], data[size:]
		if BlobOf(parts[i]).Digest != blob.Digest || size < blob.Size {
			return nil, commands.Refuse(commands.Invalid, "the blob %s is damaged: its bytes have another digest", blob.Digest)
		}
	}
	return parts, nil
}
