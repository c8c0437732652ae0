package session_test

import (
	"bytes"
	"cmp"
	"errors"
	"io/fs"
	"os"
	"strings"
	"testing"

	"github.com/cellactor/cellactor/internal/api/session"
	"github.com/cellactor/cellactor/internal/dev/testbed"
	"github.com/cellactor/cellactor/internal/system/filetree"
)

func TestAHostileArchiveStaysWithinItsCopy(t *testing.T) {
	dir := func(name string) filetree.Entry { return filetree.Entry{Path: name, Type: filetree.Dir, Mode: 0o755} }
	file := func(name string) filetree.Entry { return filetree.Entry{Path: name, Type: filetree.File, Mode: 0o644} }
	link := func(name string) filetree.Entry {
		return filetree.Entry{Path: name, Type: filetree.Symlink, Target: ".."}
	}
	for name, entries := range map[string][]filetree.Entry{
		"a sibling":            {dir("out"), file("sibling")},
		"a longer name":        {file("outer")},
		"the parent":           {file("../sibling")},
		"a link at the top":    {link("out")},
		"a link at the top, 2": {file("out"), link("out")},
		"a way through a link": {dir("out"), link("out/up"), file("out/up/sibling")},
		"nothing":              {},
	} {
		for _, target := range []string{"", "renamed"} {
			var archive bytes.Buffer
			testbed.Must(t, filetree.WriteTar(&archive, func(sink filetree.Sink) (err error) {
				for _, entry := range entries {
					err = errors.Join(err, sink(entry, strings.NewReader("")))
				}
				return err
			}))
			root, err := os.OpenRoot(t.TempDir())
			testbed.Must(t, err)
			if (session.Destination{Dir: root, Name: target}).Unpack(session.ReadArchive(&archive), "out") == nil {
				t.Errorf("%s was taken for %q", name, target)
			}
			made, err := os.ReadDir(root.Name())
			testbed.Must(t, errors.Join(err, root.Close()))
			for _, entry := range made {
				if entry.Name() != cmp.Or(target, "out") || entry.Type() == fs.ModeSymlink {
					t.Errorf("%s has left %v", name, entry)
				}
			}
		}
	}
}

func TestACopyIntoADirectoryNeverSwapsAFileAndADirectory(t *testing.T) {
	root, err := os.OpenRoot(t.TempDir())
	testbed.Must(t, err)
	defer root.Close()
	testbed.Must(t, errors.Join(root.MkdirAll("usr/bin", 0o755), root.Symlink("usr/bin", "bin"), root.WriteFile("usr/data", nil, 0o644)))
	for name, kind := range map[string]filetree.Type{"bin": filetree.Dir, "usr/data": filetree.Dir, "usr/bin": filetree.File} {
		err := session.Destination{Dir: root}.Unpack(func(sink filetree.Sink) error {
			return sink(filetree.Entry{Path: name, Type: kind, Mode: 0o755}, strings.NewReader(""))
		}, "")
		left, statErr := root.Lstat(name)
		testbed.Must(t, statErr)
		if err == nil || !strings.Contains(err.Error(), "cannot copy") || left.IsDir() == (kind == filetree.Dir) {
			t.Errorf("%s has become %v: %v", name, left.Mode(), err)
		}
	}
}
