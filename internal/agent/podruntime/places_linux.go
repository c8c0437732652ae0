package podruntime

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/cellactor/cellactor/internal/kube/kubelet"
	"github.com/cellactor/cellactor/internal/system/filetree"
)

// A locator is a files.Remote's Locate. It may guess wrong, since whoever uses a place compares the bytes there first.
type locator = func(*os.File) string

// pathOf is for a file that was opened by a path of the node's.
func pathOf(file *os.File) string {
	path, _ := os.Readlink(fmt.Sprint("/proc/self/fd/", file.Fd())) // The file then has no place.
	return path
}

// placesIn finds the files of a container that has ended, in its writable layer and in the pod's own volumes.
// It leaves the volumes out while another container may still change them.
func (c *container) placesIn(b *bundle) locator {
	p := c.pod
	p.mu.Lock()
	shared := slices.ContainsFunc(p.containers, func(other *container) bool {
		return other.stage != kubelet.Finished && other.writesToVolumeOf(c)
	})
	p.mu.Unlock()
	return func(file *os.File) string {
		inside, mirrored := strings.CutPrefix(pathOf(file), b.forSaves.Dir)
		source, destination := b.root.Changes, ""
		for _, mount := range b.config.Mounts {
			if clean := filepath.Clean(mount.Destination); filetree.Within(inside, clean) && len(clean) >= len(destination) {
				source, destination = mount.Source, clean
			}
		}
		if !mirrored || destination != "" && (shared || !filetree.Within(source, p.sandbox.Disk)) {
			return ""
		}
		return source + inside[len(destination):]
	}
}
