package podruntime

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	securejoin "github.com/cyphar/filepath-securejoin"
	"github.com/opencontainers/runtime-spec/specs-go"
	"golang.org/x/sys/unix"

	"github.com/cellactor/cellactor/internal/agent/podruntime/runc"
	"github.com/cellactor/cellactor/internal/system/disk"
)

const maxImageVolumes = 100

// volumesDir holds the image's volumes.
func (b *bundle) volumesDir() string { return filepath.Join(b.dir, "volumes") }

// mountImageVolumes gives each VOLUME of the image a directory, with a copy of the image's files. A bind mount
// of the root would spare the copy, but a program such as dockerd declares a volume to get off overlayfs.
// The copies together may take limit bytes, unless that is 0.
func (b *bundle) mountImageVolumes(ctx context.Context, limit int64) error {
	destinations, err := b.imageVolumes()
	if err != nil {
		return err
	}
	var mounts []specs.Mount
	filler := volumeFiller{limit: limit, space: func() (disk.Space, error) { return disk.Stat(b.dir) }}
	// copies has the directory of each volume that lies in no other.
	copies := map[string]string{}
	for i, destination := range destinations {
		from := filepath.Join(b.root.Root, destination)
		info, err := os.Lstat(from)
		switch {
		case errors.Is(err, unix.ENOTDIR), err == nil && !info.IsDir():
			continue // A directory cannot be mounted on a file.
		case err != nil && !errors.Is(err, fs.ErrNotExist):
			return err
		}
		dir, isNested := withinCopy(copies, destination)
		if !isNested {
			dir = filepath.Join(b.volumesDir(), strconv.Itoa(i))
			copies[destination] = dir
		}
		switch {
		case info == nil:
			err = errors.Join(os.MkdirAll(dir, 0o755), os.Chmod(dir, 0o755))
		case !isNested:
			err = filler.fill(ctx, dir, from)
		}
		if err != nil {
			return fmt.Errorf("fill the image's volume %s: %w", destination, err)
		}
		mount, err := runc.Bind(dir, destination, false)
		if err != nil {
			return err
		}
		mounts = append(mounts, mount)
	}
	// The pod's own mounts come later, since they may lie inside these.
	b.config.Mounts = append(mounts, b.config.Mounts...)
	return nil
}

// imageVolumes gives the paths that no other mount covers, parents first, and with the image's symlinks resolved.
func (b *bundle) imageVolumes() ([]string, error) {
	declared := b.image.Config.Volumes
	if len(declared) == 0 {
		return nil, nil
	}
	if len(declared) > maxImageVolumes {
		return nil, fmt.Errorf("the image has %d volumes; the limit is %d", len(declared), maxImageVolumes)
	}
	covered := []string{"/proc", "/sys", "/dev"}
	for _, mount := range b.config.Mounts {
		covered = append(covered, mount.Destination)
		if resolved, err := b.resolve(mount.Destination); err == nil {
			covered = append(covered, resolved)
		}
	}
	isCovered := func(name string) bool {
		return name == "/" || slices.ContainsFunc(covered, func(mount string) bool { return strings.HasPrefix(name+"/", mount+"/") })
	}
	var destinations []string
	for _, name := range slices.Sorted(maps.Keys(declared)) {
		resolved, err := b.resolve(name)
		if err != nil {
			return nil, fmt.Errorf("the image's volume %q: %w", name, err)
		}
		if !isCovered(path.Join("/", name)) && !isCovered(resolved) {
			destinations = append(destinations, resolved)
		}
	}
	slices.Sort(destinations)
	return slices.Compact(destinations), nil
}

// resolve follows symlinks as the container would. Nothing runs in the root yet, so none can change afterwards.
func (b *bundle) resolve(name string) (string, error) {
	full, err := securejoin.SecureJoin(b.root.Root, name)
	return path.Join("/", strings.TrimPrefix(full, b.root.Root)), err
}

// withinCopy finds a nested volume in the copy of an outer one. Its path is resolved, so it passes no symlink there.
func withinCopy(copies map[string]string, destination string) (dir string, found bool) {
	for outer, dir := range copies {
		if rest, ok := strings.CutPrefix(destination, outer+"/"); ok {
			return filepath.Join(dir, rest), true
		}
	}
	return "", false
}
