package tree

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/cellactor/cellactor/internal/agent/podruntime/thread"
	"github.com/cellactor/cellactor/internal/dev/testbed"
)

func TestMain(m *testing.M) { os.Exit(testbed.Isolate(m)) }

func wantRemoved(t *testing.T, path string, err error) {
	t.Helper()
	if _, statErr := os.Lstat(path); err != nil || statErr == nil {
		t.Errorf("%s is left: %v", path, err)
	}
}

func TestATreeDeeperThanTheLimitOfOpenFiles(t *testing.T) {
	const depth = 1000
	top := t.TempDir()
	dir, err := os.OpenRoot(top)
	testbed.Must(t, err)
	for range depth {
		testbed.Must(t, errors.Join(dir.WriteFile("a", nil, 0o600), dir.Mkdir("deeper", 0o700), dir.Mkdir("z", 0o700)))
		next, err := dir.OpenRoot("deeper")
		testbed.Must(t, errors.Join(err, dir.Close()))
		dir = next
	}
	// These take several reads of their directory, which is closed between them.
	const wide = 500
	for i := range wide {
		testbed.Must(t, dir.MkdirAll(fmt.Sprint(i, "/inner"), 0o700))
	}
	testbed.Must(t, errors.Join(dir.WriteFile("big", make([]byte, 1<<20), 0o600), dir.Link("big", "same"), dir.Close()))

	var limit unix.Rlimit
	testbed.Must(t, unix.Getrlimit(unix.RLIMIT_NOFILE, &limit))
	testbed.Must(t, unix.Setrlimit(unix.RLIMIT_NOFILE, &unix.Rlimit{Cur: 128, Max: limit.Max}))
	defer func() { testbed.Must(t, unix.Setrlimit(unix.RLIMIT_NOFILE, &limit)) }()
	if got := Measure(top); got.Inodes != 1+3*depth+2*wide+1 || got.Bytes < 1<<20 {
		t.Errorf("measured %+v", got)
	}
	wantRemoved(t, top, Remove(top))
}

func TestModesDoNotStopTheOwner(t *testing.T) {
	top := filepath.Join(t.TempDir(), "top")
	testbed.Must(t, errors.Join(os.MkdirAll(top+"/a/b/c", 0o700), os.Chmod(top+"/a/b", 0o500), os.Chmod(top+"/a", 0), os.Chmod(top, 0o100)))
	err := thread.Disposable(func() error {
		// Without capabilities, root is an owner like any other.
		var none [2]unix.CapUserData
		if err := unix.Capset(&unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}, &none[0]); err != nil {
			return err
		}
		return Remove(top)
	})
	wantRemoved(t, top, err)
}

func TestImmutableAndAppendOnlyFilesGo(t *testing.T) {
	testbed.NeedRoot(t)
	top := filepath.Join(t.TempDir(), "top")
	testbed.Must(t, errors.Join(os.MkdirAll(top+"/a/b", 0o700), os.WriteFile(top+"/a/b/c", nil, 0o600), os.WriteFile(top+"/d", nil, 0o600)))
	for path, attribute := range map[string]uint32{"": immutable, "/a": appendOnly, "/a/b": immutable, "/a/b/c": immutable, "/d": appendOnly} {
		file, err := os.Open(top + path)
		testbed.Must(t, err)
		flags, err := unix.IoctlGetUint32(int(file.Fd()), unix.FS_IOC_GETFLAGS)
		if errors.Join(err, unix.IoctlSetPointerInt(int(file.Fd()), unix.FS_IOC_SETFLAGS, int(flags|attribute)), file.Close()) != nil {
			testbed.Missing(t, "a file system with attributes")
		}
	}
	wantRemoved(t, top, Remove(top))
}

func TestNeitherALinkNorAMountLeadsOutOfTheTree(t *testing.T) {
	testbed.NeedNamespaces(t)
	top, outside := t.TempDir(), t.TempDir()
	testbed.Must(t, errors.Join(os.WriteFile(outside+"/kept", nil, 0o600), os.Symlink(outside, top+"/link"), os.Mkdir(top+"/mount", 0o700)))
	testbed.Must(t, unix.Mount(outside, top+"/mount", "", unix.MS_BIND, ""))
	if err := Remove(top); !errors.Is(err, unix.EBUSY) {
		t.Errorf("with a mount in the tree: %v", err)
	}
	testbed.Must(t, unix.Unmount(top+"/mount", unix.MNT_DETACH))
	wantRemoved(t, top, Remove(top))
	_, err := os.Stat(outside + "/kept")
	testbed.Must(t, err)
}
