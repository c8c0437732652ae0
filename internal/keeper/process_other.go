//go:build !linux

package keeper

import (
	"context"
	"errors"

	"github.com/cellactor/cellactor/internal/cell"
)

var errNotLinux = errors.New("containers need Linux")

// Main fails.
func Main(context.Context, Options, cell.Options) error { return errNotLinux }

func launch(home, Options) (<-chan error, error) { return nil, errNotLinux }
