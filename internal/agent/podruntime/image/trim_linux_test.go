package image

import (
	"bytes"
	"crypto/rand"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/cellactor/cellactor/internal/dev/testbed"
	"github.com/cellactor/cellactor/internal/system/disk"
)

// bulky is an image that takes twice so many MiB: once packed, and once unpacked.
func bulky(t *testing.T, mebibytes int) v1.Image {
	content := make([]byte, mebibytes<<20)
	rand.Read(content)
	return saying(t, string(content))
}

func get(t *testing.T, cache *Cache, name string) Image {
	t.Helper()
	got, err := cache.Get(t.Context(), Request{Name: name, Policy: corev1.PullIfNotPresent})
	testbed.Must(t, err)
	t.Cleanup(got.Release)
	return got
}

func wantListed(t *testing.T, cache *Cache, want ...string) {
	t.Helper()
	entries, err := List(cache.dir)
	testbed.Must(t, err)
	var got []string
	for _, e := range entries {
		for _, name := range e.Names {
			got = append(got, filepath.Base(name))
		}
	}
	slices.Sort(got)
	if !slices.Equal(got, want) {
		t.Errorf("the cache has %q, want %q", got, want)
	}
}

func TestAPullMakesRoomOrStopsAboveTheThreshold(t *testing.T) {
	testbed.NeedRoot(t) // An old kernel's tmpfs cannot hold an overlay without root.
	dir, registry := testbed.SmallDisk(t, "size=45m"), testbed.NewRegistry(t)
	cache := open(t, dir)
	used := get(t, cache, registry.Push(t, "used:1", bulky(t, 2)))
	get(t, cache, registry.Push(t, "unused:1", bulky(t, 4))).Release()
	get(t, cache, registry.Push(t, "next:1", bulky(t, 4)))
	wantListed(t, cache, "next:1", "used:1")

	zeros := saying(t, string(make([]byte, 12<<20)))
	_, unpackErr := cache.Get(t.Context(), Request{Name: registry.Push(t, "zeros:1", zeros)})
	_, pullErr := cache.Get(t.Context(), Request{Name: registry.Push(t, "large:1", bulky(t, 10))})
	_, loadErr := Load(t.Context(), dir, bytes.NewReader(save(t, map[string]v1.Image{"zeros:2": zeros})))
	for _, err := range []error{unpackErr, pullErr, loadErr} {
		if !errors.Is(err, ErrNoRoom) || !strings.Contains(err.Error(), "24 MiB that must stay free") {
			t.Errorf("got %v", err)
		}
	}
	space, err := disk.Stat(dir)
	if _, statErr := os.Stat(used.Layers[0] + "/says"); errors.Join(err, statErr) != nil || space.RoomForNew() < 8<<20 {
		t.Errorf("%d bytes of room are left: %v, %v", space.RoomForNew(), err, statErr)
	}
}

func TestATrimSparesWhatIsInUseRecentOrLoaded(t *testing.T) {
	cache, registry := open(t, t.TempDir()), testbed.NewRegistry(t)
	_, err := Load(t.Context(), cache.dir, bytes.NewReader(save(t, map[string]v1.Image{"loaded:1": saying(t, "loaded")})))
	testbed.Must(t, err)
	loaded, old := get(t, cache, "loaded:1"), get(t, cache, registry.Push(t, "old:1", saying(t, "old")))
	recent := registry.Push(t, "recent:1", saying(t, "recent"))
	get(t, cache, registry.Push(t, "used:1", saying(t, "used")))
	get(t, cache, recent).Release()
	loaded.Release()
	old.Release()
	files, _ := filepath.Glob(cache.dir + "/*/*")
	for _, path := range append(files, cache.leasesPath()) {
		testbed.Must(t, os.Chtimes(path, time.Time{}, time.Now().Add(-2*maxUnused)))
	}
	get(t, cache, recent).Release()

	testbed.Must(t, trim(t.Context(), cache.dir, maxUnused, func(disk.Space) bool { return false }))
	wantListed(t, cache, "loaded:1", "recent:1", "used:1")
	// The image in use also holds on to its manifest and its configuration.
	if blobs, _ := children(cache.dir + "/blobs"); len(blobs) != 3+2 || exists(old.Layers[0]) || exists(loaded.Layers[0]) {
		t.Errorf("unused layers are left, or the blobs are %q", blobs)
	}
	wantSays(t, cache, Request{Name: "loaded:1", Policy: corev1.PullNever}, "loaded").Release()
}

func TestRemove(t *testing.T) {
	cache, one := open(t, t.TempDir()), saying(t, "one")
	load := func(images map[string]v1.Image) {
		_, err := Load(t.Context(), cache.dir, bytes.NewReader(save(t, images)))
		testbed.Must(t, err)
	}
	load(map[string]v1.Image{"a:1": one, "a:2": one, "a:3": one, "b:1": saying(t, "first")})
	held, replaced := get(t, cache, "a:1"), get(t, cache, "b:1")
	for name, want := range map[string]string{"a:1": "a pod is using it", "c:1": "has no image", "": "has no image"} {
		if err := Remove(t.Context(), cache.dir, name); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("removing %q: %v", name, err)
		}
	}
	held.Release()
	load(map[string]v1.Image{"b:1": saying(t, "second")})
	testbed.Must(t, errors.Join(Remove(t.Context(), cache.dir, "a:1"), Sweep(t.Context(), cache.dir)))
	wantListed(t, cache, "a:2", "a:3", "b:1")
	if !exists(replaced.Layers[0]) {
		t.Error("an image that lost its name was removed under its pod")
	}
	replaced.Release()
	testbed.Must(t, errors.Join(Remove(t.Context(), cache.dir, held.ID), Remove(t.Context(), cache.dir, "b:1"), Sweep(t.Context(), cache.dir)))
	if left, _ := filepath.Glob(cache.dir + "/*/*"); len(left) != 1 {
		t.Errorf("more is left than the directory of layers: %q", left)
	}
}
