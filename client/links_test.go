package client

import (
	"errors"
	"os"
	"path/filepath"
	"testing"

	"github.com/cellactor/cellactor/internal/dev/testbed"
	"github.com/cellactor/cellactor/internal/system/filetree"
)

func TestADownloadMakesNoLinkThatLeadsOutOfItsTarget(t *testing.T) {
	for target, kept := range map[string]bool{
		"b": true, "./b/c": true, "..": true, "../b": true,
		t.TempDir(): false, "../..": false, "../../out/b": false, "up/..": false, "b/../../..": false,
	} {
		source := func(sink filetree.Sink) error {
			return errors.Join(
				sink(FileEntry{Path: "a/link", Type: filetree.Symlink, Target: target}, nil),
				sink(FileEntry{Path: "a/up", Type: filetree.Symlink, Target: ".."}, nil),
			)
		}
		actual, own := t.TempDir(), filepath.Join(t.TempDir(), "own")
		testbed.Must(t, os.Symlink(actual, own))
		err := unpackInto(own, source, nil)
		if kept && err != nil || !kept && !errors.Is(err, ErrOutsideLink) {
			t.Errorf("%s: got %v", target, err)
		}
		if _, err := os.Lstat(actual + "/a/link"); (err == nil) != kept {
			t.Errorf("%s: looking for the link gave %v", target, err)
		}
		_, err = os.Lstat(actual + "/a/up")
		testbed.Must(t, err)
	}
}

func TestTheLinksOfACopyStayInsideTheCopy(t *testing.T) {
	var told string
	guard := linkGuard{tell: func(name string) { told = name }}
	source := func(sink filetree.Sink) error {
		return sink(FileEntry{Path: "copy/link", Type: filetree.Symlink, Target: "../beside"}, nil)
	}
	testbed.Must(t, unpackInto(t.TempDir(), guard.confine(source, "copy"), nil))
	if told != "copy/link" || guard.err != nil {
		t.Errorf("told of %q, with the error %v", told, guard.err)
	}
}
