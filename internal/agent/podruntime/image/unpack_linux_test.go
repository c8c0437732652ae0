package image

import (
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"golang.org/x/sys/unix"

	"github.com/cellactor/cellactor/internal/agent/podruntime/overlay"
	"github.com/cellactor/cellactor/internal/dev/testbed"
)

// mounted gives the root of an image made of the layers.
func mounted(t *testing.T, layers ...v1.Layer) (string, error) {
	t.Helper()
	cache := open(t, t.TempDir())
	image, err := cache.Get(t.Context(), Request{Name: testbed.NewRegistry(t).Push(t, "app:1", testbed.Image(t, v1.Config{}, layers...))})
	if err != nil {
		return "", err
	}
	mount, err := overlay.New(t.TempDir(), image.Layers, cache.ids.Rootless())
	testbed.Must(t, err)
	t.Cleanup(func() { testbed.Must(t, mount.Unmount()) })
	return mount.Root, nil
}

// listing has a line for each thing under root: its path, mode and content.
func listing(t *testing.T, root string) string {
	t.Helper()
	var lines []string
	testbed.Must(t, filepath.Walk(root, func(path string, info fs.FileInfo, err error) error {
		if err == nil && path != root {
			content, _ := os.ReadFile(path)
			lines = append(lines, strings.TrimSpace(fmt.Sprintf("%s %s %s", path[len(root)+1:], info.Mode(), content)))
		}
		return err
	}))
	return strings.Join(lines, "\n")
}

func TestLayersApplyOnTopOfEachOther(t *testing.T) {
	root, err := mounted(t,
		testbed.Layer(t, testbed.Dir("tmp", 0o1777), testbed.File("usr/bin/su", 0o4755, "su"), testbed.Symlink("bin", "usr/bin"),
			testbed.File("gone", 0o644, "x"), testbed.File("old/a", 0o644, "a"), testbed.File("old/deep/a", 0o644, "a"),
			testbed.File("was-dir/a", 0o644, "a")),
		testbed.Layer(t, testbed.File("tmp/implied", 0o600, "i"), testbed.File("bin/through", 0o755, "t"), testbed.File(".wh.gone", 0, ""),
			testbed.File("old/b", 0o644, "b"), testbed.File("old/.wh..wh..opq", 0, ""), testbed.File("was-dir", 0o644, "file"),
			testbed.Hardlink("linked", "old/b")),
	)
	testbed.Must(t, err)
	const want = `bin Lrwxrwxrwx
linked -rw-r--r-- b
old drwxr-xr-x
old/b -rw-r--r-- b
tmp dtrwxrwxrwx
tmp/implied -rw------- i
usr drwxr-xr-x
usr/bin drwxr-xr-x
usr/bin/su urwxr-xr-x su
usr/bin/through -rwxr-xr-x t
was-dir -rw-r--r-- file`
	if got := listing(t, root); got != want {
		t.Errorf("got:\n%s\nwant:\n%s", got, want)
	}
}

func TestManyAndRepeatedLayersMount(t *testing.T) {
	add, remove := testbed.Layer(t, testbed.File("a", 0o644, "a")), testbed.Layer(t, testbed.File(".wh.a", 0, ""))
	layers := []v1.Layer{testbed.Layer(t, testbed.File("base", 0o644, "base"))}
	for range 63 {
		layers = append(layers, remove, add)
	}
	root, err := mounted(t, layers...)
	testbed.Must(t, err)
	if got := listing(t, root); got != "a -rw-r--r-- a\nbase -rw-r--r-- base" {
		t.Errorf("got:\n%s", got)
	}
}

func TestALayerCannotWriteOutsideItsRoot(t *testing.T) {
	outside := t.TempDir()
	victim := filepath.Join(outside, "victim")
	testbed.Must(t, os.WriteFile(victim, []byte("untouched"), 0o600))
	before := listing(t, outside)
	climb := strings.Repeat("../", 20) + outside
	planted := func(path string) testbed.Entry { return testbed.File(path, 0o777, "planted") }
	for name, layers := range map[string][][]testbed.Entry{
		"dot dot":                  {{planted(climb + "/victim")}},
		"absolute path":            {{planted(victim)}},
		"absolute symlink":         {{testbed.Symlink("door", outside), planted("door/victim"), planted("door/new")}},
		"relative symlink":         {{testbed.Symlink("door", climb), planted("door/victim")}},
		"symlink of a lower layer": {{testbed.Symlink("door", outside)}, {planted("door/victim")}},
		"file over a symlink":      {{testbed.Symlink("file", victim), planted("file")}},
		"directory over a symlink": {{testbed.Symlink("door", outside), testbed.Dir("door", 0o777), planted("door/victim")}},
		"hard link":                {{testbed.Hardlink("link", victim)}},
		"climbing hard link":       {{testbed.Hardlink("link", climb+"/victim")}},
		"hard link by symlink":     {{testbed.Symlink("door", outside), testbed.Hardlink("link", "door/victim")}},
		"hard link to symlink":     {{testbed.Symlink("file", victim), testbed.Hardlink("link", "file")}},
		"whiteout by symlink":      {{testbed.Symlink("door", outside)}, {testbed.File("door/.wh.victim", 0, "")}},
		"opaque by symlink":        {{testbed.Symlink("door", outside)}, {testbed.File("door/.wh..wh..opq", 0, "")}},
		"whiteout of the parent":   {{testbed.File(".wh...", 0, "")}},
	} {
		var stack []v1.Layer
		for _, entries := range layers {
			stack = append(stack, testbed.Layer(t, entries...))
		}
		// Refusing the layer and confining it are both right.
		_, err := mounted(t, stack...)
		var stat unix.Stat_t
		if after := listing(t, outside); after != before || unix.Stat(victim, &stat) != nil || stat.Nlink != 1 {
			t.Fatalf("%s (%v) left:\n%s", name, err, after)
		}
	}
}

// A forgedLayer claims to be another.
type forgedLayer struct {
	v1.Layer
	claimed v1.Hash
}

func (f forgedLayer) DiffID() (v1.Hash, error) { return f.claimed, nil }

func TestALayerCannotPassForAnother(t *testing.T) {
	cache, registry, honest := open(t, t.TempDir()), testbed.NewRegistry(t), saying(t, "honest")
	config, err := honest.ConfigFile()
	testbed.Must(t, err)
	forged := testbed.Image(t, v1.Config{}, forgedLayer{testbed.Layer(t, testbed.File("says", 0o644, "forged")), config.RootFS.DiffIDs[0]})
	wantFails(t, cache, Request{Name: registry.Push(t, "forged:1", forged)}, "has the digest")
	wantSays(t, cache, Request{Name: registry.Push(t, "honest:1", honest)}, "honest")
}
