package output

import (
	"crypto/sha256"
	"fmt"
)

const containerIDScheme = "cellactor://"

// A Run is one life of a container: the Number-th, from 0, in the pod's Attempt.
type Run struct {
	Attempt int `json:"attempt"`
	Number  int `json:"number"`
}

func (r Run) String() string { return fmt.Sprintf("%d-%d", r.Attempt, r.Number) }

// Precedes reports whether the run came before another of its container.
func (r Run) Precedes(other Run) bool {
	return r.Attempt < other.Attempt || r.Attempt == other.Attempt && r.Number < other.Number
}

// ContainerID is what a container's status calls this run. No other run of any container has the same ID.
// A reader finds the run's output through it.
func (r Run) ContainerID(podUID, container string) string {
	return fmt.Sprintf("%s%s-%.8x", containerIDScheme, r, sha256.Sum256([]byte(podUID+"/"+container)))
}

// ParseContainerID gives the run that an ID starts with.
func ParseContainerID(id string) (Run, error) {
	var r Run
	if _, err := fmt.Sscanf(id, containerIDScheme+"%d-%d", &r.Attempt, &r.Number); err != nil {
		return Run{}, fmt.Errorf("container ID %q names no run: %w", id, err)
	}
	return r, nil
}

// Has reports whether one of a container's IDs is this run's.
func (r Run) Has(containerID string) bool {
	named, err := ParseContainerID(containerID)
	return err == nil && named == r
}

// A Place is a point in a container's output. Offset counts the run's bytes before it, on both streams.
type Place struct {
	Run    Run   `json:"run"`
	Offset int64 `json:"offset"`
}

func (p Place) String() string { return fmt.Sprintf("%s:%d", p.Run, p.Offset) }

// ParsePlace undoes Place.String.
func ParsePlace(text string) (p Place, err error) {
	if _, err := fmt.Sscanf(text, "%d-%d:%d", &p.Run.Attempt, &p.Run.Number, &p.Offset); err != nil {
		return Place{}, fmt.Errorf("%q is no place in a container's output: %w", text, err)
	}
	return p, nil
}
