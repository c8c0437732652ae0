// Package program has what each of the programs has: a version and a log.
package program

import "runtime/debug"

// version is set by the Makefile.
var version string

// Version is that of this build.
func Version() string {
	if info, ok := debug.ReadBuildInfo(); version == "" && ok {
		return info.Main.Version
	}
	return version
}
