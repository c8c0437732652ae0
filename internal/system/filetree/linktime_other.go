//go:build !unix

package filetree

import (
	"os"
	"time"
)

// setLinkTime leaves a link with the time at which it was made, since only Unix can set that within a directory.
func setLinkTime(*os.Root, string, time.Time) error { return nil }
