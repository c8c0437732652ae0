package image

import (
	"errors"
	"fmt"

	"github.com/distribution/reference"
	v1 "github.com/google/go-containerregistry/pkg/v1"
)

// ErrInvalidName marks a name that no image can have.
var ErrInvalidName = errors.New("invalid image name")

// parseName completes a name as the kubelet's runtimes do: "alpine" is
// docker.io/library/alpine:latest, and a digest overrides a tag.
func parseName(text string) (reference.Named, error) {
	named, err := reference.ParseDockerRef(text)
	if err != nil {
		return nil, fmt.Errorf("%w %q: %w", ErrInvalidName, text, err)
	}
	return named, nil
}

func idOf(named reference.Named, digest v1.Hash) string { return named.Name() + "@" + digest.String() }

// Familiar gives the shortest spelling of a name that has its tag. It leaves an invalid name as it is.
func Familiar(name string) string {
	if named, err := parseName(name); err == nil {
		return reference.FamiliarString(named)
	}
	return name
}
