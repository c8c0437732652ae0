package main

import (
	"archive/tar"
	"compress/gzip"
	"errors"
	"fmt"
	"maps"
	"os"
	"path"
	"path/filepath"
	"slices"
	"time"
)

// stamp is every file's time. GNU tar would warn of 1970.
var stamp = time.Date(2000, time.January, 1, 0, 0, 0, 0, time.UTC)

// contents gives, for each name in an archive, the file to take it from.
type contents map[string]string

func (c contents) addAll(pattern string) error {
	matches, err := filepath.Glob(pattern)
	if err == nil && len(matches) == 0 {
		err = fmt.Errorf("nothing matches %s; run this at the top of a checkout", pattern)
	}
	for _, match := range matches {
		c[match] = match
	}
	return err
}

// write makes a tar.gz with every file under the directory top. It ignores the files' own modes and times.
func (c contents) write(archive, top string) (err error) {
	file, err := os.Create(archive)
	if err != nil {
		return err
	}
	compressed := gzip.NewWriter(file)
	entries := tar.NewWriter(compressed)
	defer func() { err = errors.Join(err, entries.Close(), compressed.Close(), file.Close()) }()
	for _, name := range slices.Sorted(maps.Keys(c)) {
		content, err := os.ReadFile(c[name])
		if err != nil {
			return err
		}
		header := &tar.Header{Name: path.Join(top, name), Mode: 0o644, Size: int64(len(content)), ModTime: stamp}
		if path.Dir(name) == "bin" {
			header.Mode = 0o755
		}
		if err := entries.WriteHeader(header); err != nil {
			return err
		}
		if _, err := entries.Write(content); err != nil {
			return err
		}
	}
	return nil
}
