package sandbox

import (
	"errors"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/cellactor/cellactor/internal/agent/podruntime/tree"
)

// HasSizeLimits reports whether Overuse can ever find any.
func (s *Sandbox) HasSizeLimits() bool { return slices.ContainsFunc(s.volumes, (*volume).limited) }

// Overuse names an emptyDir on disk that has outgrown its sizeLimit, if one has.
func (s *Sandbox) Overuse() string {
	for _, v := range s.volumes {
		if v.limited() && tree.Measure(v.path).Bytes > v.EmptyDir.SizeLimit.Value() {
			return fmt.Sprintf("Usage of EmptyDir volume %q exceeds the limit %q.", v.Name, v.EmptyDir.SizeLimit)
		}
	}
	return ""
}

// EmptyDirUsage is what the emptyDirs on disk take together.
func (s *Sandbox) EmptyDirUsage() (usage tree.Usage) {
	for _, v := range s.volumes {
		if v.onDisk() {
			usage = usage.Plus(tree.Measure(v.path))
		}
	}
	return usage
}

// ClearEmptyDirs removes all that is in the emptyDirs on disk. The containers must have gone.
func (s *Sandbox) ClearEmptyDirs() (err error) {
	for _, v := range s.volumes {
		if v.onDisk() {
			err = errors.Join(err, tree.Empty(v.path))
		}
	}
	return err
}

func (v *volume) onDisk() bool {
	return v.EmptyDir != nil && v.EmptyDir.Medium != corev1.StorageMediumMemory
}

func (v *volume) limited() bool {
	return v.onDisk() && v.EmptyDir.SizeLimit != nil && !v.EmptyDir.SizeLimit.IsZero()
}
