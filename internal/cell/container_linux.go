package cell

import (
	"fmt"
	"log/slog"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/cellactor/cellactor/internal/cell/kubelet"
	"github.com/cellactor/cellactor/internal/cell/spool"
)

// maxMessageBytes keeps what a registry or an image has to say from swelling a status.
const maxMessageBytes = 2 << 10

// A container is one of a pod's containers, through all of its runs.
type container struct {
	pod   *pod
	spec  corev1.Container
	spool *spool.Spool
	log   *slog.Logger

	// These are guarded by the pod's mutex.
	state     kubelet.Container
	outputEnd spool.Position
	finished  bool
}

// supervise runs the container until its restart policy or a stop says no more.
func (c *container) supervise() {
	defer c.update(func() { c.state, c.finished = c.state.Abandon(), true })
	crashes := 0
	for number := 0; ; number++ {
		r := c.awaitRun(number)
		if r == nil {
			return
		}
		began := time.Now()
		ended := r.execute()
		again := c.pod.alive.Err() == nil && kubelet.Restarts(c.pod.Pod.Spec.RestartPolicy, ended.Status.State.Terminated.ExitCode)
		var delay time.Duration
		delay, crashes = kubelet.RestartDelay(c.pod.runtime.options.FirstBackOff, crashes, time.Since(began))
		if again && delay > 0 {
			ended = ended.Wait(kubelet.CrashLoopBackOff, fmt.Sprintf("back-off %s restarting failed container %s", delay, c.spec.Name))
		}
		c.update(func() { c.state, c.outputEnd, c.finished = ended, c.spool.End(), !again })
		r.discard()
		if !again || !c.sleep(delay, nil) {
			return
		}
	}
}

// awaitRun tries until the container is ready to start, and shows meanwhile what
// is in the way. It gives nil if the pod is stopped first.
func (c *container) awaitRun(number int) *run {
	first := c.pod.runtime.options.FirstBackOff
	// glance is about how long a kubelet takes to look at a pod again.
	glance := first / 5
	for failures := 1; ; failures++ {
		supplied := c.pod.supplied.rung()
		r, reason, err := c.tryRun(number)
		if c.pod.alive.Err() != nil {
			if r != nil {
				r.discard()
			}
			return nil
		}
		if err == nil {
			return r
		}
		c.wait(reason, err.Error())
		delay := kubelet.BackOff(first, failures)
		switch reason {
		case kubelet.ErrImagePull:
			if !c.sleep(glance, nil) {
				return nil
			}
			c.wait(kubelet.ImagePullBackOff, fmt.Sprintf("Back-off pulling image %q: %v", c.spec.Image, err))
			delay -= glance
		case kubelet.ErrImageNeverPull:
			delay = glance // it may be loaded at any time
		}
		if !c.sleep(delay, supplied) {
			return nil
		}
	}
}

func (c *container) wait(reason, message string) {
	message = c.pod.secrets.Text(strings.ToValidUTF8(message[:min(len(message), maxMessageBytes)], ""))
	c.update(func() { c.state = c.state.Wait(reason, message) })
}

// update changes the container's state, and reports the pod's.
func (c *container) update(change func()) {
	c.pod.mu.Lock()
	defer c.pod.mu.Unlock()
	change()
	c.pod.report()
}

// sleep reports whether the pod is still alive afterwards.
func (c *container) sleep(duration time.Duration, wake <-chan struct{}) bool {
	select {
	case <-wake:
	case <-time.After(duration):
	case <-c.pod.alive.Done():
	}
	return c.pod.alive.Err() == nil
}
