// Package podruntime runs pods in containers, as a kubelet does.
package podruntime

import (
	"context"
	"log/slog"
	"time"

	"github.com/cellactor/cellactor/internal/agent/podruntime/cgroup"
	"github.com/cellactor/cellactor/internal/agent/podruntime/network"
	"github.com/cellactor/cellactor/internal/agent/podruntime/podimage"
	"github.com/cellactor/cellactor/internal/api/workload"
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
	Cgroup cgroup.Group
	// Parent holds Cgroup, and those of the machine's other runtimes.
	Parent  cgroup.Parent
	Network network.Mode
	// Site is for network.Direct, which only a workload gets. Daemon pods are then Routed.
	Site network.Site
	// Handover is for network.Guest.
	Handover network.Handover
	// DeviceSpecs are the directories of the CDI specs that name the machine's GPUs.
	DeviceSpecs []string
	// CloudLogins, if set, asks Observer for a login before each pull that no
	// pull secret covers.
	CloudLogins *podimage.CloudLogins
	// AwaitCredentials, if set, returns once a pod can get those of the machine's cloud role, or when its context ends.
	AwaitCredentials func(context.Context) error
	// OwnKernel says that the machine serves one pod alone, as a microVM or an instance does. Only then may a pod ask for a microVM.
	OwnKernel bool
	// TellsPlaces has each put tell Observer where its files lie on the disk.
	TellsPlaces bool

	Observer workload.Observer
	Log      *slog.Logger

	// FirstBackOff is the first wait before another restart or pull. Zero means
	// the kubelet's 10 s.
	FirstBackOff time.Duration
}

var (
	_ workload.Runtime = (*Runtime)(nil)
	_ workload.Access  = (*Runtime)(nil)
	_ workload.Meter   = (*Runtime)(nil)
)
