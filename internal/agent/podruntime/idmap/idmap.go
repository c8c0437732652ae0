// Package idmap says which user and group IDs exist for this process.
package idmap

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"math"
	"slices"

	"github.com/moby/sys/user"
)

// A Map is a user namespace's view of IDs.
type Map struct {
	UIDs, GIDs []user.IDMap
}

// Current reads this process's map.
func Current() (Map, error) {
	uids, err := user.CurrentProcessUIDMap()
	if err != nil {
		return Map{}, err
	}
	gids, err := user.CurrentProcessGIDMap()
	return Map{UIDs: uids, GIDs: gids}, err
}

// Rootless reports whether this is a user namespace below the machine's own.
func (m Map) Rootless() bool { return len(m.UIDs) != 1 || m.UIDs[0].Count != math.MaxUint32 }

// Single reports whether root is the only user.
func (m Map) Single() bool { return len(m.UIDs) == 1 && m.UIDs[0].Count == 1 }

// HasUID reports whether the user exists.
func (m Map) HasUID(id int) bool { return covers(m.UIDs, id) }

// HasGID reports whether the group exists.
func (m Map) HasGID(id int) bool { return covers(m.GIDs, id) }

// GroupSpan gives the widest range of groups that the kernel takes in a sysctl. The kernel
// compares groups by their IDs outside the namespace, so those must rise through the range too.
func (m Map) GroupSpan() (first, last int64) {
	ranges := slices.SortedFunc(slices.Values(m.GIDs), func(a, b user.IDMap) int { return cmp.Compare(a.ID, b.ID) })
	var start int64
	for i, r := range ranges {
		if i == 0 || r.ParentID < ranges[i-1].ParentID {
			start = r.ID
		}
		if end := min(r.ID+r.Count-1, math.MaxInt32); i == 0 || end-start > last-first {
			first, last = start, end
		}
	}
	return first, last
}

// Fingerprint is the same for maps under which files have the same owners.
func (m Map) Fingerprint() string {
	sum := sha256.Sum256(fmt.Append(nil, m.UIDs, m.GIDs))
	return fmt.Sprintf("%x", sum[:6])
}

func covers(ranges []user.IDMap, id int) bool {
	return slices.ContainsFunc(ranges, func(r user.IDMap) bool { return r.ID <= int64(id) && int64(id) < r.ID+r.Count })
}
