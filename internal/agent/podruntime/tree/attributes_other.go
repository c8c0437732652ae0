//go:build !linux

package tree

// clearAttributes has nothing to do where no pod runs.
func clearAttributes(int, string) {}
