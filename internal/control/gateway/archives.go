package gateway

import (
	"cmp"
	"regexp"

	"github.com/cellactor/cellactor/commands"
	"github.com/cellactor/cellactor/events"
	"github.com/cellactor/cellactor/internal/api/auth/access"
)

var fileName = regexp.MustCompile(`^\w[\w.-]{0,254}$`)

func checkFile(name string) error {
	if !fileName.MatchString(name) {
		return commands.RefuseField("file", "must be a name of letters, digits, dots and dashes, without a directory")
	}
	return nil
}

func checkOffset(offset int64) error {
	if offset < 0 {
		return commands.RefuseField("offset", "cannot be negative")
	}
	return nil
}

func (u *Users) archive(c command) (pending, error) {
	var request commands.Archive
	origin, err := jobOf(c, &request)
	if err == nil && request.File != "" {
		err = checkFile(request.File)
	}
	switch {
	case err != nil:
		return nil, err
	case request.Through == 0:
		return nil, commands.RefuseField("through", "must be the sequence of the last commit to archive")
	case request.Through < request.From:
		return nil, commands.RefuseField("from", "must be at most through")
	}
	progress, err := u.Archiver.Archive(request, origin)
	return ready(commands.Reply{Archiving: &progress}), err
}

func (u *Users) getArchive(c command, query commands.ArchiveFile) ([]byte, error) {
	if err := checkFile(query.File); err != nil {
		return nil, err
	}
	return encodeResult(u.Archives.Stat(c.ctx, query))
}

func (u *Users) readArchive(c command, query commands.ArchiveRange) ([]byte, error) {
	if err := cmp.Or(access.CheckNamespace(c.user, ""), checkFile(query.File), checkOffset(query.Offset)); err != nil {
		return nil, err
	}
	return encodeResult(u.Archives.Read(c.ctx, query))
}

// searchArchive lets a confined user read what the stream would show them: their namespaces, and the commits about the log itself.
func (u *Users) searchArchive(c command, query commands.ArchiveSearch) ([]byte, error) {
	err := cmp.Or(checkFile(query.File), checkOffset(query.Offset))
	if err == nil && events.Kind(query.Kind) != events.KindCluster {
		err = access.CheckNamespace(c.user, query.Namespace)
	}
	if err != nil {
		return nil, err
	}
	return encodeResult(u.Archives.Search(c.ctx, query))
}

func encodeResult[T any](value T, err error) ([]byte, error) {
	if err != nil {
		return nil, err
	}
	return encode(value)
}
