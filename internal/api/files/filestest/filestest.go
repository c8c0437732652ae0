// Package filestest has a fake file store, for tests of what uses one.
package filestest

import (
	"context"
	"slices"
	"sync"

	"github.com/cellactor/cellactor/commands"
	"github.com/cellactor/cellactor/internal/api/files"
)

// Memory is a fake store that keeps its blobs in memory. It has no limits and no access rules.
type Memory struct {
	mu    sync.Mutex
	blobs map[[2]string][]byte
}

// Set replaces a blob's bytes, or with nil removes the blob.
func (m *Memory) Set(scope, digest string, data []byte) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.blobs == nil {
		m.blobs = map[[2]string][]byte{}
	}
	m.blobs[[2]string{scope, digest}] = data
}

func (m *Memory) get(scope, digest string) []byte {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.blobs[[2]string{scope, digest}]
}

// Call is a files.Call.
func (m *Memory) Call(ctx context.Context, request files.Request) (answer files.Response, err error) {
	if request, err = files.DecodeRequest(request.Encode()); err != nil {
		return answer, err
	}
	switch request.Op {
	case files.Offer:
		for i, blob := range request.Blobs {
			if m.get(request.Scope, blob.Digest) == nil {
				answer.Missing = append(answer.Missing, i)
			}
		}
	case files.Put:
		var parts [][]byte
		parts, err = files.Split(request.Blobs, request.Data)
		for i, part := range parts {
			m.Set(request.Scope, request.Blobs[i].Digest, slices.Clone(part))
		}
	case files.Get:
		for _, blob := range request.Blobs {
			data := m.get(request.Scope, blob.Digest)
			if data == nil {
				return answer, commands.Refuse(commands.NotFound, "there is no blob %s", blob.Digest)
			}
			answer.Data = append(answer.Data, data...)
		}
	case files.Seal:
		err = files.Remote{Call: m.Call}.Blobs(ctx, request.Tree, func(blob files.Blob) error {
			if m.get(request.Scope, blob.Digest) == nil {
				return commands.Refuse(commands.Conflict, "the blob %s is missing", blob.Digest)
			}
			return nil
		})
	}
	return answer, err
}
