//go:build !linux

package program

// Shed does nothing here.
func Shed() {}
