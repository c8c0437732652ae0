package podruntime_test

import (
	"bytes"
	"context"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/cellactor/cellactor/internal/agent/podruntime"
	"github.com/cellactor/cellactor/internal/api/files"
	"github.com/cellactor/cellactor/internal/dev/testbed"
)

func TestAPutTellsWhereTheFilesLieThatCannotChange(t *testing.T) {
	t.Parallel()
	testbed.NeedRoot(t)
	b := newBareBench(t, func(o *podruntime.Options) { o.TellsPlaces = true })
	b.registry.PushBusybox(t)
	var mu sync.Mutex
	var placed []string
	b.beforeFiles = func(_ context.Context, request files.Request) error {
		mu.Lock()
		defer mu.Unlock()
		for _, place := range request.Places {
			found, err := os.ReadFile(place.File)
			if err != nil || !bytes.Equal(found, request.Data[place.At:][:place.Size]) {
				t.Errorf("%+v does not have the data: %v", place, err)
			}
			placed = append(placed, filepath.Base(place.File))
		}
		return nil
	}
	first := b.script("first", "seq 1 1000 > /own-first; seq 2 1000 > /work/early", mountAt("work"))
	b.define(corev1.RestartPolicyNever, b.script("main", "seq 3 1000 > /own-main; seq 4 1000 > /work/late", mountAt("work")))
	b.workload.Pod.Spec.InitContainers = []corev1.Container{first}
	b.saves("first:/own-first first:/work/early main:/own-main main:/work/late")
	b.start()
	testbed.Eventually(t, "all four are saved", func() bool {
		b.mu.Lock()
		defer b.mu.Unlock()
		return len(b.notes.Saved) == 4
	})
	mu.Lock()
	defer mu.Unlock()
	if want := []string{"own-first", "own-main", "late"}; !slices.Equal(placed, want) {
		t.Errorf("the files %q have places, want %q", placed, want)
	}
}
