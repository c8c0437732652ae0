package cli

import (
	"context"
	"sync"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/cellactor/cellactor/commands"
	"github.com/cellactor/cellactor/events"
	"github.com/cellactor/cellactor/internal/history/archive"
	"github.com/cellactor/cellactor/internal/history/audit"
)

// indexesPerWindow bounds the pods that are recalled from the archives at once.
const indexesPerWindow = 5000

// gonePods holds the pods of a Job that only the history has, by window and UID.
type gonePods struct {
	mu      sync.Mutex
	windows map[int32]map[string]*corev1.Pod
}

// endedPod is findPod, but does not read the archives again for each pod of a Job.
func (l *jobLogs) endedPod(ctx context.Context, try commands.JobTry, target commands.Get) (*corev1.Pod, error) {
	if pod, err := l.client.Pod(ctx, target); commands.CodeOf(err) != commands.NotFound {
		return pod, err
	}
	if l.query.Index == nil {
		if pod := l.window(ctx, try.Index/indexesPerWindow)[try.UID]; pod != nil {
			return pod, nil
		}
	}
	return findPod(ctx, l.client, l.history, target)
}

func (l *jobLogs) window(ctx context.Context, number int32) map[string]*corev1.Pod {
	l.gone.mu.Lock()
	defer l.gone.mu.Unlock()
	pods, read := l.gone.windows[number]
	if !read {
		pods, _ = l.readWindow(ctx, number) // The error is met again by findPod, which reports it.
		l.gone.windows[number] = pods
		delete(l.gone.windows, number-2) // Tries end only roughly in the order of their indexes, so the last window stays.
	}
	return pods
}

// readWindow gives nothing if there is no archive, since the stream finds one pod quickly.
func (l *jobLogs) readWindow(ctx context.Context, number int32) (map[string]*corev1.Pod, error) {
	if archives, err := l.history.Archives(ctx); err != nil || len(archives) == 0 {
		return nil, err
	}
	uids := map[string]bool{}
	for try, err := range l.client.Tries(ctx, l.query) {
		if err != nil {
			return nil, err
		}
		if try.Index/indexesPerWindow == number && try.Phase != "" {
			uids[try.UID] = true
		}
	}
	scope := commands.Scope{Namespace: l.query.Namespace, LabelSelector: batchv1.JobNameLabel + "=" + l.query.Name}
	source, err := archive.Narrow(ctx, l.client, l.history, commands.CommitQuery{Scope: scope, Kind: string(events.KindPod)})
	if err != nil {
		return nil, err
	}
	if source == nil {
		source = l.history
	}
	return audit.GonePods(ctx, source, l.query.Namespace, uids)
}
