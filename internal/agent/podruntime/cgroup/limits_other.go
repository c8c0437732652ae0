//go:build !linux

package cgroup

// FindParent gives the zero Parent, since only Linux has control groups.
func FindParent() Parent { return Parent{} }
