package ui

import (
	"cmp"
	"errors"
	"io"
	"mime"
	"net/http"
	"path"
	"strings"

	"github.com/cellactor/cellactor/client"
	"github.com/cellactor/cellactor/commands"
	"github.com/cellactor/cellactor/events"
	"github.com/cellactor/cellactor/internal/system/filetree"
)

// serveFile sends one file of a tree.
func serveFile(w http.ResponseWriter, r *http.Request, from *link, l *lane, stored events.Tree) {
	remote := from.client.FileStore(l.Namespace)
	var (
		wanted client.FileEntry
		offset int64
	)
	before := numberIn(r, "entry")
	err := remote.List(r.Context(), stored, func(entry client.FileEntry) error {
		if before == 0 {
			wanted = entry
			return errEnough
		}
		before--
		offset += entry.Size
		return nil
	})
	switch {
	case err != nil && !errors.Is(err, errEnough):
		answer(w, nil, err)
	case wanted.Type != filetree.File:
		answer(w, nil, commands.Refuse(commands.NotFound, "the tree has no such file"))
	default:
		download(w, path.Base(wanted.Path), func(to io.Writer) error {
			return remote.OpenPart(r.Context(), stored, offset, offset+wanted.Size)(func(_ client.FileEntry, content io.Reader) error {
				_, err := io.Copy(to, content) // The part's other entries are empty.
				return err
			})
		})
	}
}

// serveTar sends all of a tree but its symbolic links, with which a pod could lead an unpacking astray.
func serveTar(w http.ResponseWriter, r *http.Request, from *link, l *lane, stored events.Tree) {
	source := from.client.FileStore(l.Namespace).Open(r.Context(), stored)
	download(w, l.Name+".tar", func(to io.Writer) error {
		return filetree.WriteTar(to, func(sink filetree.Sink) error {
			return source(func(entry client.FileEntry, content io.Reader) error {
				if entry.Type == filetree.Symlink {
					return nil
				}
				return sink(entry, content)
			})
		})
	})
}

// download has the browser save what a pod has written. Shown as a page, that could read the token from its own address.
func download(w http.ResponseWriter, name string, write func(io.Writer) error) {
	disposition := mime.FormatMediaType("attachment", map[string]string{"filename": strings.ToValidUTF8(name, "_")})
	w.Header().Set("Content-Disposition", cmp.Or(disposition, "attachment"))
	w.Header().Set("Content-Type", "application/octet-stream")
	w.Header().Set("Content-Security-Policy", "default-src 'none'; sandbox")
	if write(w) != nil {
		panic(http.ErrAbortHandler) // Only a broken connection tells the browser that the file is not whole.
	}
}
