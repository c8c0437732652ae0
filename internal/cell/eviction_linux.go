package cell

import (
	"fmt"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/cellactor/cellactor/internal/cell/sandbox"
	"github.com/cellactor/cellactor/internal/podspec"
)

// storageLimit is the sum of the containers' limits on ephemeral storage.
func (p *pod) storageLimit() resource.Quantity {
	return podspec.Limit(p.Pod, corev1.ResourceEphemeralStorage)
}

// watchDiskUsage evicts the pod as a kubelet does, which looks as often as a
// first back-off lasts: the kernel tells nobody when a directory grows.
func (p *pod) watchDiskUsage() {
	for sleep(p.alive, p.runtime.options.FirstBackOff, nil) {
		if message := p.overuse(); message != "" {
			p.evict(message)
		}
	}
}

func (p *pod) overuse() string {
	podLimit := p.storageLimit()
	if message := p.supply.box.Overuse(); message != "" || podLimit.IsZero() {
		return message
	}
	total := p.supply.box.EmptyDirBytes()
	for _, c := range p.containers {
		p.mu.Lock()
		r := c.current
		p.mu.Unlock()
		if r == nil {
			continue
		}
		used := sandbox.DiskUsage(r.bundle.root.Changes)
		if limit := r.spec.Resources.Limits.StorageEphemeral(); !limit.IsZero() && used > limit.Value() {
			return fmt.Sprintf("Container %s exceeded its local ephemeral storage limit %q.", c.name, limit)
		}
		total += used
	}
	if total > podLimit.Value() {
		return fmt.Sprintf("Pod ephemeral local storage usage exceeds the total limit of containers %s.", &podLimit)
	}
	return ""
}

func (p *pod) evict(message string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.started && p.alive.Err() == nil {
		p.evicted = message
		p.grace.start(0)
		p.advance()
	}
}
