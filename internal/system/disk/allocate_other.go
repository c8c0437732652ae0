//go:build !linux

package disk

import (
	"crypto/rand"
	"io"
	"os"
)

// allocate writes random bytes, since a file system may keep zeros as a hole.
func allocate(file *os.File, size int64) error {
	_, err := io.CopyN(file, rand.Reader, size)
	return err
}
