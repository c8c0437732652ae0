package disk_test

import (
	"testing"

	"github.com/cellactor/cellactor/internal/dev/testbed"
	"github.com/cellactor/cellactor/internal/system/disk"
)

const mib = 1 << 20

func TestPressureIsForBytesOrInodes(t *testing.T) {
	for space, pressed := range map[disk.Space]bool{
		{Size: 100 * mib, Free: 16 * mib}:                                   false,
		{Size: 100 * mib, Free: 15 * mib}:                                   true,
		{Size: 1000 * mib, Free: 99 * mib}:                                  true,
		{Size: 1 << 40, Free: 1024 * mib}:                                   false,
		{Size: 1 << 40, Free: 1 << 39, Inodes: 1000, FreeInodes: 49}:        true,
		{Size: 1 << 40, Free: 1 << 39, Inodes: 1 << 30, FreeInodes: 50_000}: false,
	} {
		if space.Pressed() != pressed {
			t.Errorf("%+v is pressed: %t", space, !pressed)
		}
	}
}

func TestAReserveIsGivenUpOnlyAsFarAsTheLogNeeds(t *testing.T) {
	dir := t.TempDir()
	want := func(after string, size int64) *disk.Reserve {
		t.Helper()
		reserve, err := disk.OpenReserve(dir)
		testbed.Must(t, err)
		if reserve.Bytes() != size*mib {
			t.Fatalf("after %s it has %d MiB, want %d", after, reserve.Bytes()/mib, size)
		}
		return reserve
	}
	testbed.Must(t, want("no use", 0).Resize(20*mib, disk.Space{Free: 13 * mib}))
	testbed.Must(t, want("growing on a tight disk", 5).Resize(20*mib, disk.Space{Free: 100 * mib}))
	testbed.Must(t, want("growing", 20).Draw(disk.Space{Free: 50 * mib}))
	testbed.Must(t, want("a draw with room", 20).Draw(disk.Space{}))
	testbed.Must(t, want("a draw on a full disk", 16).Draw(disk.Space{Free: 50 * mib, Inodes: 1000}))
	testbed.Must(t, want("a draw for inodes", 8).Resize(3*mib, disk.Space{}))
	want("shrinking", 3)
}
