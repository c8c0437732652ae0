//go:build !linux

package testbed

import "testing"

// Isolate only runs the tests: there are no namespaces here.
func Isolate(m *testing.M) int { return m.Run() }
