package filetree_test

import (
	"archive/tar"
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"testing/iotest"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/cellactor/cellactor/internal/dev/testbed"
	"github.com/cellactor/cellactor/internal/system/filetree"
)

func rootAt(t testing.TB, dir string) *os.Root {
	testbed.Must(t, os.MkdirAll(dir, 0o755))
	root, err := os.OpenRoot(dir)
	testbed.Must(t, err)
	t.Cleanup(func() { root.Close() })
	return root
}

func lines(t testing.TB, source filetree.Source) (all []string) {
	testbed.Must(t, source(func(e filetree.Entry, content io.Reader) error {
		data, err := io.ReadAll(content)
		all = append(all, fmt.Sprintf("%c %q %v %d %q %q", e.Type, e.Path, e.Mode, e.ModTime.UnixNano(), e.Target, data))
		return err
	}))
	return all
}

func sourceOf(entries ...filetree.Entry) filetree.Source {
	return func(sink filetree.Sink) error {
		for _, e := range entries {
			if err := sink(e, strings.NewReader(strings.Repeat("x", int(e.Size)))); err != nil {
				return err
			}
		}
		return nil
	}
}

var then = time.Unix(1_700_000_000, 123_456_789)

func file(path string, mode fs.FileMode) filetree.Entry {
	return filetree.Entry{Path: path, Type: filetree.File, Mode: mode, ModTime: then, Size: 3}
}

func dir(path string, mode fs.FileMode) filetree.Entry {
	return filetree.Entry{Path: path, Type: filetree.Dir, Mode: mode, ModTime: then}
}

func link(path, target string) filetree.Entry {
	return filetree.Entry{Path: path, Type: filetree.Symlink, Mode: 0o777, ModTime: then, Target: target}
}

func TestATreeKeepsItsModesTimesLinksAndNames(t *testing.T) {
	tree := sourceOf(
		dir(".", 0o750), link("dangling", "/no/such"), dir("empty", 0o777|fs.ModeSticky), file("latin\xe9 1\n", 0o600),
		dir("locked", 0o555), file("locked/run", 0o555), link("up", "../.."),
	)
	root := rootAt(t, t.TempDir())
	t.Cleanup(func() { _ = root.Chmod("locked", 0o755) })
	for range 2 { // The second time, everything is in the way.
		var archive bytes.Buffer
		testbed.Must(t, filetree.WriteTar(&archive, tree))
		testbed.Must(t, filetree.Unpack(root, filetree.ReadTar(&archive), filetree.UnpackOptions{SetTop: true}))
		if diff := cmp.Diff(lines(t, tree), lines(t, filetree.Walk(root, filetree.Top, filetree.WalkOptions{}))); diff != "" {
			t.Fatal(diff)
		}
	}
}

func tarOf(t testing.TB, headers ...tar.Header) []byte {
	var archive bytes.Buffer
	w := tar.NewWriter(&archive)
	for _, header := range headers {
		testbed.Must(t, w.WriteHeader(&header))
	}
	testbed.Must(t, w.Close())
	return archive.Bytes()
}

// unpackBeside fails the test if anything changes outside the target.
func unpackBeside(t *testing.T, archive []byte) error {
	base := t.TempDir()
	outside, target := rootAt(t, filepath.Join(base, "outside")), rootAt(t, filepath.Join(base, "target"))
	testbed.Must(t, errors.Join(outside.WriteFile("kept", []byte("kept"), 0o644), target.Symlink("../outside", "old-link")))
	testbed.Must(t, os.Link(filepath.Join(base, "outside", "kept"), filepath.Join(base, "target", "old-name")))
	others := filetree.Walk(rootAt(t, base), filetree.Top, filetree.WalkOptions{
		Skip: func(name string, _ fs.FileInfo) (bool, error) { return name == "target", nil },
	})
	before := lines(t, others)
	err := filetree.Unpack(target, filetree.ReadTar(bytes.NewReader(archive)), filetree.UnpackOptions{})
	if diff := cmp.Diff(before, lines(t, others)); diff != "" {
		t.Errorf("the archive reached outside its target:\n%s", diff)
	}
	return err
}

func TestAnArchiveCannotReachOutsideItsTarget(t *testing.T) {
	out := tar.Header{Typeflag: tar.TypeSymlink, Name: "out", Linkname: "../outside"}
	kept := tar.Header{Typeflag: tar.TypeSymlink, Name: "kept", Linkname: "../outside/kept"}
	for name, c := range map[string]struct {
		headers []tar.Header
		refused bool
	}{
		"dot dot":                 {[]tar.Header{{Name: "a/../../outside/new"}}, true},
		"absolute":                {[]tar.Header{{Name: "/new"}}, true},
		"through its own link":    {[]tar.Header{out, {Name: "out/new"}}, true},
		"through an old link":     {[]tar.Header{{Name: "old-link/new"}}, true},
		"hard link":               {[]tar.Header{{Typeflag: tar.TypeLink, Name: "new", Linkname: "../outside/kept"}}, true},
		"device":                  {[]tar.Header{{Typeflag: tar.TypeChar, Name: "null", Devmajor: 1, Devminor: 3}}, true},
		"the top as a link":       {[]tar.Header{{Typeflag: tar.TypeSymlink, Name: ".", Linkname: "../outside"}}, true},
		"too deep":                {[]tar.Header{{Name: strings.Repeat("d/", filetree.MaxDepth) + "new"}}, true},
		"a file over a link":      {[]tar.Header{kept, {Name: "kept"}}, false},
		"a file over a hard link": {[]tar.Header{{Name: "old-name"}}, false},
		"a directory over a link": {[]tar.Header{out, {Typeflag: tar.TypeDir, Name: "out", Mode: 0o700}, {Name: "out/new"}}, false},
	} {
		t.Run(name, func(t *testing.T) {
			if err := unpackBeside(t, tarOf(t, c.headers...)); (err != nil) != c.refused {
				t.Errorf("got %v", err)
			}
		})
	}
}

func FuzzUnpack(f *testing.F) {
	testbed.Seed(f, 20, tarOf(f, tar.Header{Typeflag: tar.TypeSymlink, Name: "out", Linkname: "../outside"}, tar.Header{Name: "out/new"}))
	f.Fuzz(func(t *testing.T, archive []byte) { _ = unpackBeside(t, archive) })
}

func TestSetuidIsDroppedAndTheTopIsLeftAlone(t *testing.T) {
	root := rootAt(t, filepath.Join(t.TempDir(), "target"))
	archive := tarOf(t, tar.Header{Typeflag: tar.TypeDir, Name: "./", Mode: 0o777}, tar.Header{Name: "./sh", Mode: 0o6755})
	testbed.Must(t, root.Chmod(".", 0o700))
	testbed.Must(t, filetree.Unpack(root, filetree.ReadTar(bytes.NewReader(archive)), filetree.UnpackOptions{}))
	for name, want := range map[string]fs.FileMode{".": fs.ModeDir | 0o700, "sh": 0o755} {
		if info, err := root.Stat(name); err != nil || info.Mode() != want {
			t.Errorf("%s: got %v, %v", name, info, err)
		}
	}
}

func TestAFileThatIsCutShortLeavesTheOldOne(t *testing.T) {
	root := rootAt(t, t.TempDir())
	testbed.Must(t, root.WriteFile("report", []byte("old"), 0o644))
	for _, rest := range []io.Reader{strings.NewReader(""), iotest.ErrReader(io.ErrClosedPipe)} {
		cut := func(sink filetree.Sink) error {
			return sink(file("report", 0o644), io.MultiReader(strings.NewReader("n"), rest))
		}
		err := filetree.Unpack(root, cut, filetree.UnpackOptions{})
		left := lines(t, filetree.Walk(root, filetree.Top, filetree.WalkOptions{}))
		if err == nil || len(left) != 2 || !strings.HasSuffix(left[1], `"old"`) {
			t.Errorf("got %v, and %q", err, left)
		}
	}
}

func TestAWalkLeavesOutAPipeAndRefusesAFileThatShrinks(t *testing.T) {
	root := rootAt(t, t.TempDir())
	testbed.Must(t, errors.Join(syscall.Mkfifo(filepath.Join(root.Name(), "a-pipe"), 0o600), root.WriteFile("log", []byte("long"), 0o644)))
	var special []string
	walk := filetree.Walk(root, filetree.Top, filetree.WalkOptions{OnSpecial: func(name string) { special = append(special, name) }})
	err := walk(func(e filetree.Entry, content io.Reader) error {
		if e.Type == filetree.File {
			testbed.Must(t, root.WriteFile("log", nil, 0o644))
		}
		_, err := io.ReadAll(content)
		return err
	})
	if fmt.Sprint(special, err) != `[a-pipe] "log": the file changed while it was read` {
		t.Errorf("got %v, %v", special, err)
	}
}

func TestMove(t *testing.T) {
	tree := sourceOf(dir(".", 0o755), dir("out", 0o755), file("out/a", 0o644), file("outer", 0o644))
	for move, want := range map[[2]string]string{
		{"out", "."}: ". a", {"out", "x/y"}: "x/y x/y/a", {".", "0"}: "0 0/out 0/out/a 0/outer", {"out/a", "b"}: "b", {"none", "."}: "",
	} {
		var paths []string
		testbed.Must(t, tree.Move(move[0], move[1])(func(e filetree.Entry, _ io.Reader) error {
			paths = append(paths, e.Path)
			return nil
		}))
		if got := strings.Join(paths, " "); got != want {
			t.Errorf("%q: got %q", move, got)
		}
	}
}

func TestAWalkPassesOverWhatVanishesAndASteadyOneNoticesGrowth(t *testing.T) {
	for _, steady := range []bool{false, true} {
		root := rootAt(t, t.TempDir())
		testbed.Must(t, filetree.Unpack(root, sourceOf(file("a", 0o644), dir("b", 0o755), file("c", 0o644)), filetree.UnpackOptions{}))
		var seen string
		err := filetree.Walk(root, filetree.Top, filetree.WalkOptions{Steady: steady})(func(e filetree.Entry, _ io.Reader) error {
			seen += e.Path
			switch e.Path {
			case "a":
				return root.Remove("b")
			case "c":
				return root.WriteFile("c", []byte("longer"), 0o644)
			}
			return nil
		})
		if seen != ".ac" || (err != nil) != steady || steady && !errors.Is(err, filetree.ErrChanged) {
			t.Errorf("with steady %v, the walk gave %q and %v", steady, seen, err)
		}
	}
}
