package fake

import (
	"context"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/cellactor/cellactor/events"
	"github.com/cellactor/cellactor/internal/api/files"
	"github.com/cellactor/cellactor/internal/api/files/filestest"
	"github.com/cellactor/cellactor/internal/api/workload"
	"github.com/cellactor/cellactor/internal/dev/testbed"
	"github.com/cellactor/cellactor/internal/kube/podspec"
)

type listener struct {
	workload.Observer
	store    filestest.Memory
	statuses chan workload.Status
}

func (l *listener) Status(_ events.Claim, status workload.Status) { l.statuses <- status }

func (l *listener) Files(ctx context.Context, _ events.Claim, request files.Request) (files.Response, error) {
	return l.store.Call(ctx, request)
}

func TestAFakePodsArtifactsAreInTheStoreAndItCanBeDebugged(t *testing.T) {
	l := &listener{statuses: make(chan workload.Status)}
	w := workload.Workload{Pod: &corev1.Pod{Spec: corev1.PodSpec{
		RestartPolicy: corev1.RestartPolicyNever, Containers: []corev1.Container{{Name: "main", Command: []string{"exit", "3"}}},
	}}}
	w.Pod.Annotations = map[string]string{podspec.ArtifactsAnnotation: "/out"}
	r := NewRuntime(t.Context(), l)
	testbed.Must(t, r.Start(t.Context(), w))
	<-l.statuses
	final := <-l.statuses
	if len(final.Saved) != 1 {
		t.Fatalf("the results are %+v", final.Results)
	}
	_, err := l.store.Call(t.Context(), files.Request{Op: files.Seal, Scope: final.Saved[0].Tree.Scope, Tree: final.Saved[0].Tree})
	testbed.Must(t, err)
	w.Pod = w.Pod.DeepCopy()
	w.Pod.Spec.EphemeralContainers = []corev1.EphemeralContainer{{EphemeralContainerCommon: corev1.EphemeralContainerCommon{Name: "look"}}}
	r.Update(w)
	if after := <-l.statuses; after.Phase != corev1.PodFailed || after.EphemeralContainerStatuses[0].State.Terminated == nil {
		t.Errorf("the status is %+v", after)
	}
}
