package archive

import (
	"bytes"
	"context"
	"io"
	"io/fs"

	"github.com/cellactor/cellactor/commands"
	"github.com/cellactor/cellactor/events"
	"github.com/cellactor/cellactor/internal/history/archive/codec"
)

// A Remote has the controller's archives. It is a *client.Client.
type Remote interface {
	ArchiveSize(ctx context.Context, file string) (int64, error)
	ReadArchive(ctx context.Context, query commands.ArchiveRange) (commands.ArchivePage, error)
	SearchArchive(ctx context.Context, query commands.ArchiveSearch) (commands.ArchivePage, error)
}

// openRemote gives fs.ErrNotExist for an archive that the controller does not have.
func openRemote(ctx context.Context, remote Remote, file string) (*io.SectionReader, error) {
	if remote == nil {
		return nil, fs.ErrNotExist
	}
	size, err := remote.ArchiveSize(ctx, file)
	if commands.CodeOf(err) == commands.NotFound {
		return nil, fs.ErrNotExist
	}
	return io.NewSectionReader(&remoteFile{ctx: ctx, remote: remote, file: file}, 0, size), err
}

// A remoteFile holds one page, and is for one reader.
type remoteFile struct {
	ctx    context.Context
	remote Remote
	file   string
	start  int64
	page   []byte
}

func (f *remoteFile) ReadAt(into []byte, offset int64) (n int, err error) {
	for n < len(into) {
		at := offset + int64(n)
		if at < f.start || at >= f.start+int64(len(f.page)) {
			page, err := f.remote.ReadArchive(f.ctx, commands.ArchiveRange{File: f.file, Offset: at})
			if err != nil {
				return n, err
			}
			if len(page.Data) == 0 {
				return n, io.ErrUnexpectedEOF
			}
			f.start, f.page = at, page.Data
		}
		n += copy(into[n:], f.page[at-f.start:])
	}
	return n, nil
}

// searchRemote is codec.Read, run by the controller, which sends only the records that the key covers.
func searchRemote(
	ctx context.Context, remote Remote, file string, key events.Key, after uint64, visit func(events.Record) error,
) (through uint64, err error) {
	query := commands.ArchiveSearch{File: file, Kind: string(key.Kind), Namespace: key.Namespace, Name: key.Name, After: after}
	for {
		page, err := remote.SearchArchive(ctx, query)
		if err != nil {
			return 0, err
		}
		for line := range bytes.Lines(page.Data) {
			record, err := codec.ParseLine(bytes.TrimSpace(line))
			if err == nil {
				err = visit(record)
			}
			if err != nil {
				return 0, err
			}
		}
		if page.Done {
			return page.After, nil
		}
		query.Offset, query.After = page.Offset, page.After
	}
}

// Download writes the controller's copy of an archive, and fails unless that reads back.
func Download(ctx context.Context, remote Remote, span codec.Span, to io.Writer) error {
	stored, err := openRemote(ctx, remote, span.File)
	if err != nil {
		return err
	}
	// Check skips nothing, so the tee copies each byte once.
	return span.Check(struct {
		io.Reader
		io.Seeker
	}{io.TeeReader(stored, to), stored})
}
