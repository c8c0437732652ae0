// Package e2e tests the built program as a user drives it, with real local
// cells. Each test has namespaces, a controller and a registry of its own, and
// fails if it leaves anything behind. They need Linux and the build tag e2e:
//
//	make test-all
package e2e
