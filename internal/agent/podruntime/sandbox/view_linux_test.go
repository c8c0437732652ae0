package sandbox

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"sync"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/cellactor/cellactor/internal/dev/testbed"
)

func TestMain(m *testing.M) { os.Exit(testbed.Isolate(m)) }

func TestASubPathStaysInsideWhileALinkIsSwappedIn(t *testing.T) {
	testbed.NeedNamespaces(t)
	v, outside, views := &volume{path: t.TempDir()}, t.TempDir(), t.TempDir()
	dir, link := filepath.Join(v.path, "dir"), filepath.Join(v.path, "link")
	testbed.Must(t, errors.Join(os.MkdirAll(dir+"/inside", 0o755), os.Symlink(outside, link)))

	ctx, stop := context.WithCancel(t.Context())
	var container sync.WaitGroup
	defer container.Wait()
	defer stop()
	container.Go(func() {
		for ctx.Err() == nil {
			if err := unix.Renameat2(unix.AT_FDCWD, dir, unix.AT_FDCWD, link, unix.RENAME_EXCHANGE); err != nil {
				t.Error(err)
				stop()
			}
		}
	})
	for pinned, refused := 0, 0; ctx.Err() == nil && (pinned < 200 || refused < 200); {
		view := &View{dir: filepath.Join(views, "view")}
		testbed.Must(t, os.Mkdir(view.dir, 0o700))
		if target, err := view.pin(v, "dir"); err != nil {
			refused++
		} else if _, err := os.Stat(target + "/inside"); err != nil {
			t.Errorf("after %d good mounts, one shows another directory: %v", pinned, err)
			stop()
		} else {
			pinned++
		}
		testbed.Must(t, view.Remove())
	}
}
