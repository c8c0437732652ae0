package podruntime

import (
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/cellactor/cellactor/internal/agent/podruntime/tree"
	"github.com/cellactor/cellactor/internal/kube/podspec"
	"github.com/cellactor/cellactor/internal/system/disk"
)

// storageLimit is the sum of the containers' limits on ephemeral storage.
func (p *pod) storageLimit() resource.Quantity {
	return podspec.Limit(p.Pod, corev1.ResourceEphemeralStorage)
}

// watchDiskUsage evicts a pod that exceeds its limits. Like a kubelet it polls,
// because the kernel does not report a directory's growth.
func (p *pod) watchDiskUsage() {
	for sleep(p.alive, p.runtime.options.FirstBackOff, nil) {
		if message := p.overuse(); message != "" {
			p.evict(message)
		}
	}
}

func (p *pod) overuse() string {
	podLimit := p.storageLimit()
	if message := p.dependencies.box.Overuse(); message != "" || podLimit.IsZero() {
		return message
	}
	total := p.dependencies.box.EmptyDirUsage().Bytes
	for _, r := range p.runs() {
		used := tree.Measure(r.bundle.root.Changes).Plus(tree.Measure(r.bundle.volumesDir())).Plus(r.unlinkedUsage()).Bytes
		if limit := r.spec.Resources.Limits.StorageEphemeral(); !limit.IsZero() && used > limit.Value() {
			return fmt.Sprintf("Container %s exceeded its local ephemeral storage limit %q.", r.name, limit)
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

// killToFreeDisk does not wait for a grace period, even one that has begun. A pod
// whose outcome is settled keeps it.
func (p *pod) killToFreeDisk(message string) {
	p.mu.Lock()
	if !p.expired && !p.view().Done() && !podspec.IsFinal(p.status.Phase) {
		p.evicted = message
		p.grace.start(0)
	}
	p.mu.Unlock()
	p.stop(0)
}

// A pod whose files must go has this long to save them. Past the shortest time, it goes on only while the disk can wait.
const (
	shortestSave = 2 * time.Second
	longestSave  = 5 * time.Minute
)

// awaitSaves returns once freed is closed, or the pod's saves have had all the time that the disk can give.
func (p *pod) awaitSaves(freed <-chan struct{}) {
	for began := time.Now(); time.Since(began) < shortestSave || time.Since(began) < longestSave && p.mayHoldDisk(); {
		select {
		case <-freed:
			return
		case <-time.After(shortestPause):
		}
	}
	p.endSaves(errDiskShort)
}

// mayHoldDisk lets the other pods use up half of the disk's last room while this one saves its artifacts.
func (p *pod) mayHoldDisk() bool {
	space, err := disk.Stat(p.runtime.options.Dir)
	return err == nil && !space.Critical() && len(podspec.Artifacts(p.Pod)) > 0
}

// freeDisk removes the files of a pod that has stopped, ahead of the controller's word,
// and lets go of its images. A container that cannot be killed holds it up only for a while.
func (p *pod) freeDisk() {
	p.freeing.Do(func() {
		freed := make(chan struct{})
		go func() {
			defer close(freed)
			p.supervisors.Wait()
			p.dropFiles()
			p.releaseImages()
			p.mu.Lock()
			box := p.sandbox
			p.mu.Unlock()
			if box == nil {
				return
			}
			if err := box.ClearEmptyDirs(); err != nil {
				p.log.Warn("cannot remove the pod's files", "error", err)
			}
		}()
		p.awaitSaves(freed)
		select {
		case <-freed:
		case <-time.After(rankingTimeout):
		}
	})
}
