package filetree

import (
	"archive/tar"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path"
)

var tarTypes = map[Type]byte{File: tar.TypeReg, Dir: tar.TypeDir, Symlink: tar.TypeSymlink}

// WriteTar writes a tree as a tar archive.
func WriteTar(to io.Writer, source Source) error {
	archive := tar.NewWriter(to)
	buffer := make([]byte, copyBufferBytes)
	err := source(func(entry Entry, content io.Reader) error {
		header := &tar.Header{
			Format: tar.FormatPAX, Name: entry.Path, Typeflag: tarTypes[entry.Type], Mode: UnixMode(entry.Mode),
			ModTime: entry.ModTime, Size: entry.Size, Linkname: entry.Target,
		}
		if err := archive.WriteHeader(header); err != nil {
			return about(entry.Path, err)
		}
		_, err := io.CopyBuffer(archive, content, buffer)
		return err
	})
	if err != nil {
		return err
	}
	return archive.Close()
}

// ReadTar gives the entries of a tar archive, once. It refuses devices, named pipes and hard links.
func ReadTar(from io.Reader) Source {
	return func(sink Sink) error {
		archive := tar.NewReader(from)
		for {
			header, err := archive.Next()
			if errors.Is(err, io.EOF) {
				return nil
			}
			if err != nil {
				return fmt.Errorf("read the tar archive: %w", err)
			}
			if header.Typeflag == tar.TypeXGlobalHeader { // git archive starts with one.
				continue
			}
			entry := entryOf(header)
			if err := entry.Check(); err != nil {
				return err
			}
			if err := sink(entry, archive); err != nil {
				return err
			}
		}
	}
}

// Endless gives cutShort in place of io.EOF. A tar reader takes a cut between two entries for the archive's end,
// while a whole archive ends with two empty blocks, before its input does.
func Endless(from io.Reader, cutShort error) io.Reader { return endless{from, cutShort} }

type endless struct {
	io.Reader
	cutShort error
}

func (r endless) Read(buffer []byte) (int, error) {
	n, err := r.Reader.Read(buffer)
	switch {
	case !errors.Is(err, io.EOF):
		return n, err
	case n > 0:
		return n, nil
	}
	return 0, r.cutShort
}

func entryOf(header *tar.Header) Entry {
	entry := Entry{Path: path.Clean(header.Name), Mode: ModeOf(header.Mode), ModTime: header.ModTime}
	switch header.Typeflag {
	case tar.TypeReg, tar.TypeGNUSparse:
		entry.Type, entry.Size = File, header.Size
	case tar.TypeDir:
		entry.Type = Dir
	case tar.TypeSymlink:
		entry.Type, entry.Target = Symlink, header.Linkname
	}
	return entry
}

const unixSticky = 0o1000

// UnixMode gives the ModeBits as chmod takes them.
func UnixMode(mode fs.FileMode) int64 {
	if mode&fs.ModeSticky != 0 {
		return int64(mode.Perm()) | unixSticky
	}
	return int64(mode.Perm())
}

// ModeOf undoes UnixMode.
func ModeOf(bits int64) fs.FileMode {
	if bits&unixSticky != 0 {
		return fs.FileMode(bits).Perm() | fs.ModeSticky
	}
	return fs.FileMode(bits).Perm()
}
