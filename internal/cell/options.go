// Package cell runs pods in containers, as a kubelet does.
package cell

import (
	"log/slog"
	"time"

	"github.com/cellactor/cellactor/internal/cell/cgroup"
	"github.com/cellactor/cellactor/internal/cell/network"
	"github.com/cellactor/cellactor/internal/workload"
)

// Options configure a Runtime.
type Options struct {
	// Dir holds the pods' files, and is the runtime's alone.
	Dir string
	// Images is the image cache, which other runtimes may share.
	Images string
	// Name is unique on the machine, and marks what is made outside Dir.
	Name string
	// Cgroup is where the pods' control groups go. The runtime makes it if need
	// be, and leaves it to its owner to remove.
	Cgroup  cgroup.Group
	Network network.Mode

	Observer workload.Observer
	Log      *slog.Logger

	// FirstBackOff is the first wait before another restart or pull. Zero means
	// the kubelet's 10 s.
	FirstBackOff time.Duration
}

var (
	_ workload.Runtime = (*Runtime)(nil)
	_ workload.Access  = (*Runtime)(nil)
)
