package rootfs

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/opencontainers/runtime-spec/specs-go"
	"golang.org/x/sys/unix"

	"github.com/cellactor/cellactor/internal/agent/podruntime/runc"
	"github.com/cellactor/cellactor/internal/dev/testbed"
)

func TestMain(m *testing.M) { os.Exit(testbed.Isolate(m)) }

// The old kernel is a fake: only the call that it lacks is taken away.
func TestAMirrorHasItsRestrictionsOnAKernelWithoutMountSetattr(t *testing.T) {
	testbed.NeedNamespaces(t)
	mountSetattr = func(int, string, uint, *unix.MountAttr) error { return unix.ENOSYS }
	defer func() { mountSetattr = unix.MountSetattr }()
	volume := testbed.SmallDisk(t, "size=1m")
	testbed.Must(t, unix.Mount("", volume, "", unix.MS_REMOUNT|unix.MS_BIND|unix.MS_NOEXEC, ""))
	sources, err := OpenSources(runc.Config{Root: testbed.SmallDisk(t, "size=1m"), Mounts: []specs.Mount{
		{Source: volume, Destination: "/frozen", Options: []string{"ro"}}, {Source: volume, Destination: "/open"},
	}})
	testbed.Must(t, err)
	defer sources.Close()
	mirror, err := sources.MirrorForSaves(t.TempDir(), nil)
	testbed.Must(t, err)
	defer func() { testbed.Must(t, mirror.Close()) }()
	const always, all = unix.ST_NODEV | unix.ST_NOSUID, unix.ST_NODEV | unix.ST_NOSUID | unix.ST_NOEXEC | unix.ST_RDONLY
	for dir, want := range map[string]int64{
		mirror.Dir: always, filepath.Join(mirror.Dir, "frozen"): all, filepath.Join(mirror.Dir, "open"): always | unix.ST_NOEXEC,
		volume: unix.ST_NOEXEC,
	} {
		var system unix.Statfs_t
		if err := unix.Statfs(dir, &system); err != nil || system.Flags&all != want {
			t.Errorf("%s has the flags %#x, want %#x: %v", dir, system.Flags&all, want, err)
		}
	}
}
