package podruntime

import (
	"cmp"

	"github.com/cellactor/cellactor/internal/api/fault"
)

func (p *pod) maxProcesses() int64 {
	return cmp.Or(p.MaxProcesses, p.runtime.options.Parent.DefaultProcesses())
}

// makeCgroup comes before the pod's first process.
func (p *pod) makeCgroup() error {
	if p.MaxProcesses > 0 && !p.cgroup.Pids && !p.runtime.ids.Rootless() {
		return fault.New(fault.Permanent, "pods.maxProcesses is set, and this machine has no pids cgroup to enforce it with")
	}
	return p.runtime.options.Parent.Make(p.cgroup, p.maxProcesses())
}

// processRlimit stands in for a pids cgroup. The kernel holds only a user namespace's
// root to it, and counts that namespace's processes by themselves.
func (p *pod) processRlimit() uint64 {
	if p.cgroup.Pids || !p.runtime.ids.Rootless() {
		return 0
	}
	return uint64(p.maxProcesses())
}
