package local

import (
	"context"
	"errors"
	"io/fs"
	"os"

	"github.com/cellactor/cellactor/internal/agent/podruntime/image"
)

// Run implements provider.Runner. It keeps the cells' image cache small, whether or not any cell runs.
func (p *Provider) Run(ctx context.Context, _ func() error) {
	image.Trim(ctx, p.options.Images, func(ctx context.Context) error {
		return p.sweep(ctx, p.options.Images, roleImageSweeper)
	}, p.options.Log)
}

// SweepImages is image.Sweep, also for the files of subordinate IDs. command is as in Options.
func SweepImages(ctx context.Context, images string, command []string) error {
	err := image.Sweep(ctx, images)
	if !errors.Is(err, fs.ErrPermission) || os.Geteuid() == 0 {
		return err
	}
	p := &Provider{options: Options{Command: command}}
	p.user, _ = findUserNamespace() // Checks says why there are no subordinate IDs
	return p.sweep(ctx, images, roleImageSweeper)
}
