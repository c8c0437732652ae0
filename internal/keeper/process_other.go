//go:build !linux

package keeper

import (
	"context"
	"errors"
	"os"

	"github.com/cellactor/cellactor/internal/cell"
)

var errNotLinux = errors.New("containers need Linux")

// Main fails.
func Main(context.Context, Options, cell.Options) error { return errNotLinux }

// OpenLog fails.
func OpenLog(string) (*os.File, error) { return nil, errNotLinux }

// PeakMemory is not known.
func (*Client) PeakMemory() int64 { return 0 }

func launch(home, Options) (<-chan error, error) { return nil, errNotLinux }
