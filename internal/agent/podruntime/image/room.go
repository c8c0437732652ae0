package image

import (
	"context"
	"errors"
	"fmt"
	"io"

	"github.com/cellactor/cellactor/internal/system/disk"
)

// slackBytes allows for other writers that have just been given room too.
const slackBytes = 2 << 20

// ErrNoRoom marks an image that does not fit above the disk's threshold.
var ErrNoRoom = errors.New("the disk has no room for the image")

// makeRoom removes unused images until so many bytes can be written, or fails.
func (s store) makeRoom(ctx context.Context, bytes int64) error {
	fits := func(space disk.Space) bool { return space.RoomForNew() >= bytes+slackBytes && !space.ShortOfInodes() }
	space, err := disk.Stat(s.dir)
	if err != nil || fits(space) {
		return err
	}
	trimErr := trim(ctx, s.dir, 0, fits)
	space, err = disk.Stat(s.dir)
	switch {
	case err != nil || fits(space):
		return err
	case space.ShortOfInodes():
		err = fmt.Errorf("%w: only %d inodes are free under %s", ErrNoRoom, space.FreeInodes, s.dir)
	default:
		err = fmt.Errorf("%w: it would leave less than the %d MiB that must stay free under %s", ErrNoRoom, space.Threshold()>>20, s.dir)
	}
	return errors.Join(err, trimErr)
}

// withRoom gives only as much of content as there is room to write.
func (s store) withRoom(ctx context.Context, content io.Reader) io.Reader {
	return readerFunc(func(p []byte) (int, error) {
		if err := s.makeRoom(ctx, int64(len(p))); err != nil {
			return 0, err
		}
		return content.Read(p)
	})
}

type readerFunc func([]byte) (int, error)

func (f readerFunc) Read(p []byte) (int, error) { return f(p) }
