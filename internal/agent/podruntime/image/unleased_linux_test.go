package image

import (
	"bytes"
	"errors"
	"os"
	"path/filepath"
	"testing"

	v1 "github.com/google/go-containerregistry/pkg/v1"

	"github.com/cellactor/cellactor/internal/agent/podruntime/filelock"
	"github.com/cellactor/cellactor/internal/agent/podruntime/overlay"
	"github.com/cellactor/cellactor/internal/dev/testbed"
	"github.com/cellactor/cellactor/internal/system/disk"
)

// startUnleased makes a container's directory as the first release does, and returns
// once the file system's clock has moved on.
func startUnleased(t *testing.T, dir string) {
	t.Helper()
	for _, name := range []string{"root", "changes", "work", "empty"} {
		testbed.Must(t, os.MkdirAll(filepath.Join(dir, name), 0o700))
	}
	started := unpackedAt(filepath.Join(dir, "empty"))
	for !unpackedAt(dir).After(started) {
		testbed.Must(t, os.Chmod(dir, 0o700))
	}
}

func trimAll(t *testing.T, cache *Cache) {
	t.Helper()
	testbed.Must(t, trim(t.Context(), cache.dir, 0, func(disk.Space) bool { return false }))
}

func TestImagesStayUnderContainersOfTheFirstRelease(t *testing.T) {
	for name, container := range map[string]string{"on a cell": "cells/cell-1-0/pods/pod1/main-0", "on a host": "pods/pod1/main-0"} {
		t.Run(name, func(t *testing.T) {
			dir, registry := filepath.Join(t.TempDir(), "data[1]"), testbed.NewRegistry(t)
			cache := open(t, filepath.Join(dir, "images"))
			load := func(text string) {
				_, err := Load(t.Context(), cache.dir, bytes.NewReader(save(t, map[string]v1.Image{"loaded:1": saying(t, text)})))
				testbed.Must(t, err)
			}
			load("first")
			tag := registry.Push(t, "pulled:1", saying(t, "pulled"))
			pulled, replaced := get(t, cache, tag), get(t, cache, "loaded:1")
			pulled.Release()
			replaced.Release()
			startUnleased(t, filepath.Join(dir, container))
			load("second")
			later := get(t, cache, registry.Push(t, "later:1", saying(t, "later")))
			later.Release()

			if err := Remove(t.Context(), cache.dir, tag); !errors.Is(err, errMayBeInUse) {
				t.Errorf("image rm: %v", err)
			}
			trimAll(t, cache)
			wantListed(t, cache, "loaded:1", "pulled:1")
			if !exists(pulled.Layers[0]+"/says") || !exists(replaced.Layers[0]+"/says") || exists(later.Layers[0]) {
				t.Error("a layer that the container may have is gone, or one that it cannot have is left")
			}

			testbed.Must(t, os.RemoveAll(filepath.Join(dir, container)))
			trimAll(t, cache)
			wantListed(t, cache, "loaded:1")
			if exists(pulled.Layers[0]) || exists(replaced.Layers[0]) {
				t.Error("layers have outlasted the container")
			}
		})
	}
}

func TestAContainerOfThisReleaseKeepsNoOtherImage(t *testing.T) {
	dir, registry := t.TempDir(), testbed.NewRegistry(t)
	cache := open(t, filepath.Join(dir, "images"))
	get(t, cache, registry.Push(t, "unused:1", saying(t, "unused"))).Release()
	used := get(t, cache, registry.Push(t, "used:1", saying(t, "used")))
	mount, err := overlay.New(filepath.Join(dir, "pods/pod1/main-0"), used.Layers, cache.ids.Rootless())
	testbed.Must(t, err)
	trimAll(t, cache)
	testbed.Must(t, mount.Unmount())
	wantListed(t, cache, "used:1")
}

func TestALayerStaysIfAContainerOfTheFirstReleaseStartsDuringASweep(t *testing.T) {
	dir, registry := t.TempDir(), testbed.NewRegistry(t)
	cache := open(t, filepath.Join(dir, "images"))
	image := get(t, cache, registry.Push(t, "app:1", saying(t, "app")))
	image.Release()
	startUnleased(t, filepath.Join(dir, "pods/pod1/main-0"))
	testbed.Must(t, cache.discard(image.Layers[0]))
	trimAll(t, cache)
	if !exists(image.Layers[0] + "/says") {
		t.Error("the layer is gone")
	}
}

func TestASweepSparesALayerThatTheFirstReleaseIsUnpacking(t *testing.T) {
	cache := open(t, t.TempDir())
	half := filepath.Join(cache.dir, "layers", "ids", "chain"+unfinished)
	testbed.Must(t, os.MkdirAll(half, 0o700))
	unlock, err := filelock.Lock(t.Context(), cache.lockPath("chain"))
	testbed.Must(t, err)
	testbed.Must(t, Sweep(t.Context(), cache.dir))
	spared := exists(half)
	unlock()
	testbed.Must(t, Sweep(t.Context(), cache.dir))
	if !spared || exists(half) {
		t.Errorf("it was there while locked: %v, and afterwards: %v", spared, exists(half))
	}
}
