package image

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/cellactor/cellactor/internal/agent/podruntime/filelock"
	"github.com/cellactor/cellactor/internal/agent/podruntime/tree"
)

// ShortIDLength is how many digits of its digest are enough to name an image.
const ShortIDLength = 12

// ErrAbsent marks a name or an ID that the cache does not know.
var ErrAbsent = errors.New("the cache has no image")

var (
	errInUse      = errors.New("a pod is using it")
	errMayBeInUse = errors.New("a pod that an earlier release started may be using it; end those pods first")
)

// Digest is the hexadecimal end of the image's ID.
func (e Entry) Digest() string { return e.ID[strings.LastIndexByte(e.ID, ':')+1:] }

// Remove removes the image with a name or an ID. Of an image with several tags, a tag
// removes only that tag. The space comes back with the next Sweep.
func Remove(ctx context.Context, cacheDir, name string) error {
	absent := fmt.Errorf("%w %q", ErrAbsent, name)
	if !exists(cacheDir) {
		return absent
	}
	s, err := openForRemoval(ctx, cacheDir)
	if err != nil {
		return err
	}
	defer s.leases.Close()
	entries, err := s.entries()
	if err != nil {
		return err
	}
	var file string
	if named, err := parseName(name); err == nil {
		file = s.namePath(named.String())
	}
	found := false
	for _, e := range entries {
		tags := slices.DeleteFunc(slices.Clone(e.files), func(path string) bool { return path == s.namePath(e.ID) })
		switch {
		case len(tags) > 1 && slices.Contains(tags, file):
			err = s.forget(e, []string{file})
		case slices.Contains(e.files, file), IsShortFor(name, e.ID):
			err = s.forget(e, e.files)
		default:
			continue
		}
		if err != nil {
			return fmt.Errorf("cannot remove image %q: %w", name, err)
		}
		found = true
	}
	if !found {
		return absent
	}
	return nil
}

// IsShortFor reports whether text has enough of an ID's digest to name it.
func IsShortFor(text, id string) bool {
	digest := strings.TrimPrefix(text, "sha256:")
	return len(digest) >= ShortIDLength && strings.HasPrefix(Entry{ID: id}.Digest(), digest)
}

// DropCopy removes what was fetched from the file store under an ID. If it cannot, a trim does so later.
func DropCopy(ctx context.Context, cacheDir, id string) {
	s, err := openForRemoval(ctx, cacheDir)
	if err != nil {
		return
	}
	defer s.leases.Close()
	_ = s.forget(Entry{ID: id}, []string{s.namePath(id)})
}

// Sweep removes the blobs and layers that belong to no image, and that nobody is using.
func Sweep(ctx context.Context, cacheDir string) error {
	s, err := openForRemoval(ctx, cacheDir)
	if err != nil {
		return err
	}
	defer s.leases.Close()
	return s.sweep(nil, time.Now())
}

func openForRemoval(ctx context.Context, cacheDir string) (store, error) {
	s, err := openLeasing(cacheDir)
	if err != nil {
		return store{}, err
	}
	if err := insist(ctx, s.leases.Take, trimKey); err != nil {
		s.leases.Close()
		return store{}, err
	}
	return s, nil
}

// forget removes records of an image, unless it is in use.
func (s store) forget(e Entry, files []string) error {
	if e.unleased {
		return errMayBeInUse
	}
	keys := []string{e.ID}
	for _, path := range files {
		keys = append(keys, filepath.Base(path))
	}
	for _, key := range keys {
		if !s.take(key) {
			return errInUse
		}
		defer s.drop(key)
	}
	for _, path := range files {
		// The name may have been given to another image since it was listed.
		if r, _, _ := readRecord(path); r.ID != e.ID {
			continue
		}
		if err := s.discard(path); err != nil {
			return err
		}
	}
	return nil
}

// sweep removes what no image needs, if it was made before the cutoff. The images in
// packed need only their blobs.
func (s store) sweep(packed map[string]bool, cutoff time.Time) error {
	items, err := s.items()
	if err == nil {
		items, err = s.unneeded(items, packed)
	}
	if err != nil {
		return err
	}
	var taken []string
	old := s.findUnleased()
	for _, path := range items {
		// The first release takes no lease on what it is making, only the lock.
		if old.mayUseLayer(unpackedAt(path)) || filelock.Locked(s.lockPath(keyOf(path))) {
			continue
		}
		// The blobs of a pull that failed may yet serve its next try.
		if info, err := os.Lstat(path); err == nil && (info.IsDir() || !info.ModTime().After(cutoff)) && s.take(keyOf(path)) {
			defer s.drop(keyOf(path))
			taken = append(taken, path)
		}
	}
	if len(taken) == 0 {
		return nil
	}
	// A pull may have recorded its image, and let go of it, since the first look.
	taken, err = s.unneeded(taken, packed)
	for _, path := range taken {
		err = errors.Join(err, s.discard(path))
	}
	return err
}

func keyOf(path string) string { return strings.TrimSuffix(filepath.Base(path), unfinished) }

func (s store) unneeded(items []string, packed map[string]bool) ([]string, error) {
	entries, err := s.entries()
	if err != nil {
		return nil, err
	}
	needed := map[string]bool{}
	for _, e := range entries {
		keys := e.blobs
		if !packed[e.ID] {
			keys = slices.Concat(keys, e.chains)
		}
		for _, key := range keys {
			needed[key] = true
		}
	}
	return slices.DeleteFunc(items, func(path string) bool { return needed[filepath.Base(path)] }), nil
}

// discard removes something whose key is taken. A layer first loses its name, so
// that half of it never passes for the whole.
func (s store) discard(path string) error {
	_ = os.Remove(s.lockPath(keyOf(path))) // only a holder of the key may have it open
	if unpacked := unpackedAt(path); !unpacked.IsZero() {
		if err := tree.Remove(path + unfinished); err != nil {
			return err
		}
		if err := os.Rename(path, path+unfinished); err != nil {
			return err
		}
		// Any container of the first release that has mounted the layer shows by now.
		if old := s.findUnleased(); old.mayUseLayer(unpacked) {
			return old.putBack(path)
		}
		path += unfinished
	}
	return tree.Remove(path)
}
