package podruntime_test

import (
	"context"
	"fmt"
	"strings"
	"sync"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/yaml"

	"github.com/cellactor/cellactor/events"
	"github.com/cellactor/cellactor/internal/agent/podruntime"
	"github.com/cellactor/cellactor/internal/api/workload"
	"github.com/cellactor/cellactor/internal/dev/testbed"
	"github.com/cellactor/cellactor/internal/kube/manifest"
	"github.com/cellactor/cellactor/internal/provider"
)

// A stage is a bench whose pod is written as a manifest, runs busybox, and has
// Secrets and ConfigMaps.
type stage struct {
	*bench
	valuesMu sync.Mutex
	values   map[events.Key]workload.Values
	changed  chan struct{}
}

// newStage has a back-off so long that whatever ends a wait cannot be a timer.
func newStage(t *testing.T, adjust ...func(*podruntime.Options)) *stage {
	testbed.NeedRoot(t)
	s := &stage{values: map[events.Key]workload.Values{}, changed: make(chan struct{})}
	observe := func(o *podruntime.Options) { o.Observer, o.FirstBackOff = s, time.Hour }
	s.bench = newBench(t, append([]func(*podruntime.Options){observe}, adjust...)...)
	s.registry.PushBusybox(t)
	return s
}

func (s *stage) Values(ctx context.Context, _ events.Claim, key events.Key, known uint64) (workload.Values, error) {
	for ctx.Err() == nil {
		s.valuesMu.Lock()
		values, changed := s.values[key], s.changed
		s.valuesMu.Unlock()
		values.Revision++
		if values.Revision != known {
			return values, nil
		}
		select {
		case <-changed:
		case <-ctx.Done():
		}
	}
	return workload.Values{}, ctx.Err()
}

func secret(name string) events.Key    { return events.SecretKey("default", name) }
func configMap(name string) events.Key { return events.ConfigMapKey("default", name) }

// put sets an object to the entries, each KEY=VALUE. With none, it deletes it.
func (s *stage) put(key events.Key, entries ...string) {
	s.valuesMu.Lock()
	defer s.valuesMu.Unlock()
	values := workload.Values{Revision: s.values[key].Revision + 1, Found: len(entries) > 0, Data: map[string][]byte{}}
	for _, entry := range entries {
		name, value, _ := strings.Cut(entry, "=")
		values.Data[name] = []byte(value)
	}
	s.values[key] = values
	close(s.changed)
	s.changed = make(chan struct{})
}

// shell is a container that runs a script. more holds its other fields.
func (s *stage) shell(name, more, script string) string {
	return fmt.Sprintf(`{name: %s, image: "%s/busybox:1", command: [sh, -ec, %q], %s}`, name, s.registry.Host, script, more)
}

// apply admits and starts a pod that never restarts. more holds the other fields of its spec.
func (s *stage) apply(more string, containers ...string) {
	s.Helper()
	s.define(corev1.RestartPolicyNever)
	pod := &corev1.Pod{}
	text := fmt.Sprintf("{metadata: {name: web, uid: u, labels: {tier: one}}, spec: {restartPolicy: Never, containers: [%s], %s}}",
		strings.Join(containers, ","), more)
	testbed.Must(s.T, yaml.UnmarshalStrict([]byte(text), pod))
	_, err := manifest.Admit(pod, provider.Traits{})
	testbed.Must(s.T, err)
	s.workload.Pod, s.workload.Claim.Node = pod, "cell-1"
	s.workload.DNS = workload.DNS{Servers: []string{"192.0.2.53"}, Domain: "cluster.local"}
	s.start()
}

// wantOutput waits for the pod to succeed.
func (s *stage) wantOutput(container, want string) corev1.PodStatus {
	s.Helper()
	status := s.await("it succeeds", func(status corev1.PodStatus) bool { return status.Phase == corev1.PodSucceeded })
	s.wantPrinted(container, 0, want)
	return status
}

func (s *stage) awaitWaiting(reason, says string) {
	s.Helper()
	s.await(reason+": "+says, func(status corev1.PodStatus) bool {
		for _, c := range status.ContainerStatuses {
			if w := c.State.Waiting; w != nil && w.Reason == reason && strings.Contains(w.Message, says) {
				return true
			}
		}
		return false
	})
}
