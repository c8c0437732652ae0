package salvage

import (
	"bytes"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/cellactor/cellactor/internal/api/files"
	"github.com/cellactor/cellactor/internal/api/journal"
	"github.com/cellactor/cellactor/internal/system/durable"
)

// The journal names a pod's files rather than copy them. Each gets a hard link, which takes no room and outlasts the pod's removal.

const keptDir = "kept"

func (k *Keeper) keptPath() string { return filepath.Join(k.options.Dir, keptDir) }

// recordOf copies only those of a request's bytes that are at none of the places.
func (k *Keeper) recordOf(request files.Request, places []files.Place) journal.Record {
	whole := journal.OfFiles(request)
	var named []files.Place
	for _, place := range places {
		name, holds := k.pin(place, request.Data[place.At:][:place.Size])
		if holds {
			place.File = name
			place.At += len(whole) - len(request.Data)
			named = append(named, place)
		}
	}
	return journal.Abridge(whole, named)
}

// pin links a place's file, and reports whether that has the data. A file in memory or in an image cannot be linked.
func (k *Keeper) pin(place files.Place, data []byte) (name string, holds bool) {
	sum := sha256.Sum256([]byte(place.File))
	name = hex.EncodeToString(sum[:12])
	path := filepath.Join(k.keptPath(), name)
	err := os.MkdirAll(k.keptPath(), 0o700)
	if err == nil {
		err = os.Link(place.File, path)
	}
	if err != nil && !errors.Is(err, fs.ErrExist) {
		return name, false
	}
	// The pod has chosen what lies there, and a named pipe would never open.
	if info, err := os.Lstat(path); err != nil || !info.Mode().IsRegular() {
		return name, false
	}
	file, err := os.Open(path)
	if err != nil {
		return name, false
	}
	defer file.Close()
	found := make([]byte, len(data))
	_, err = file.ReadAt(found, place.Offset)
	return name, err == nil && bytes.Equal(found, data)
}

// syncKept is needed because nothing that a container writes is ever synced.
func (k *Keeper) syncKept() error {
	if _, err := os.Stat(k.keptPath()); errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return durable.SyncFilesystem(k.keptPath())
}
