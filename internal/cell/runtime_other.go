//go:build !linux

package cell

import (
	"errors"

	"github.com/cellactor/cellactor/internal/workload"
)

// A Runtime cannot be made on this system.
type Runtime struct {
	workload.Runtime
	workload.Access
}

// New fails.
func New(Options) (*Runtime, error) { return nil, errors.New("containers need Linux") }
