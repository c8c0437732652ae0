// Package cellactor runs each Kubernetes pod on a machine of its own. The program
// is cmd/cellactor; to drive it from Go, use package client.
package cellactor
