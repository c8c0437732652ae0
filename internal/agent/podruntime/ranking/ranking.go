// Package ranking lets the runtimes that share a disk agree whose pod is its largest
// writer, with no controller and without writing to the disk.
//
// Each holds a lock on the file system's top directory, at an offset that is its
// score. A runtime that dies loses its lock.
package ranking

import (
	"math/rand/v2"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"

	"github.com/cellactor/cellactor/internal/agent/podruntime/filelock"
)

const (
	// tieBits are the random low bits of an offset, which settle ties.
	tieBits  = 16
	maxScore = 1<<45 - 1
	// These offsets lie above all scores. They mark a runtime that is evicting a pod, or has yet to measure.
	evicting   = (maxScore + 1) << tieBits
	unmeasured = evicting + 1
)

// A Ranking is one runtime's place among the others.
type Ranking struct {
	table       *filelock.Table
	tie, offset int64
}

// Join enters the ranking of the disk that holds dir, as unmeasured.
func Join(dir string) (*Ranking, error) {
	table, err := filelock.OpenTable(topOf(dir), os.O_RDONLY)
	if err != nil {
		return nil, err
	}
	r := &Ranking{table: table, tie: rand.Int64N(1 << tieBits)}
	r.Reset()
	return r, nil
}

// topOf gives the highest directory of dir's file system that this user can open.
func topOf(dir string) string {
	var own, above unix.Stat_t
	top := dir
	if unix.Stat(dir, &own) != nil {
		return top
	}
	for dir != filepath.Dir(dir) {
		dir = filepath.Dir(dir)
		if unix.Stat(dir, &above) != nil || above.Dev != own.Dev {
			break
		}
		if unix.Access(dir, unix.R_OK) == nil {
			top = dir
		}
	}
	return top
}

// Reset says that the runtime has not measured its pods, so that the others wait for it.
func (r *Ranking) Reset() { r.move(unmeasured) }

// Score says how many bytes the runtime's largest writer has.
func (r *Ranking) Score(bytes int64) { r.move(min(bytes>>10, maxScore)<<tieBits | r.tie) }

// Evicting keeps the others waiting until the next Score or Reset.
func (r *Ranking) Evicting() { r.move(evicting) }

// AnotherEvicts reports whether another runtime is evicting a pod.
func (r *Ranking) AnotherEvicts() bool { return r.table.Held(evicting, 1) }

// Outranked reports whether another runtime has a higher score, or is evicting a pod.
func (r *Ranking) Outranked() bool { return r.table.Held(r.offset+1, evicting-r.offset) }

// Incomplete reports whether another runtime has yet to measure its pods.
func (r *Ranking) Incomplete() bool { return r.table.Held(unmeasured, 1) }

// Leave gives up the runtime's place.
func (r *Ranking) Leave() { r.table.Close() }

// move locks the new offset first, so that the runtime is never unseen.
func (r *Ranking) move(offset int64) {
	if offset != r.offset {
		_, _ = r.table.Share(offset) // unseen, a runtime still evicts its own pods
		r.table.Drop(r.offset)
		r.offset = offset
	}
}
