package virtualkubelet

import (
	"context"
	"errors"
	"hash/crc32"
	"net/http"
	"slices"
	"sync"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/kubernetes/scheme"
	typedcorev1 "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/tools/cache"
	"k8s.io/client-go/tools/record"

	"github.com/cellactor/cellactor/events"
	"github.com/cellactor/cellactor/internal/frontend/virtualkubelet/mirror"
	"github.com/cellactor/cellactor/internal/history/describe"
)

// A recorder writes pods' events. A broadcaster writes one event at a time and drops events once 1,000 wait, so a
// burst of pods needs many broadcasters. Each pod always uses the same broadcaster, which keeps its events in order.
type recorder [32]record.EventRecorder

func newRecorder(ctx context.Context, api kubernetes.Interface, node string) (r recorder) {
	for i := range r {
		broadcaster := record.NewBroadcaster(record.WithContext(ctx), record.WithCorrelatorOptions(record.CorrelatorOptions{
			// A limit for each reason, so that a crash loop does not drown out a move.
			SpamKeyFunc: func(event *corev1.Event) string {
				return string(event.InvolvedObject.UID) + event.InvolvedObject.FieldPath + event.Reason
			},
		}))
		broadcaster.StartRecordingToSink(persistentSink{&typedcorev1.EventSinkImpl{Interface: api.CoreV1().Events("")}})
		r[i] = broadcaster.NewRecorder(scheme.Scheme, corev1.EventSource{Component: "cellactor", Host: node})
	}
	return r
}

func (r *recorder) Event(pod *corev1.Pod, severity, reason, message string) {
	r.record(pod, mirror.Event{Type: severity, Reason: reason, Message: message})
}

func (r *recorder) record(pod *corev1.Pod, event mirror.Event) {
	about := &corev1.ObjectReference{APIVersion: "v1", Kind: "Pod", Namespace: pod.Namespace, Name: pod.Name, UID: pod.UID}
	switch named := func(c corev1.Container) bool { return c.Name == event.Container }; {
	case slices.ContainsFunc(pod.Spec.InitContainers, named):
		about.FieldPath = "spec.initContainers{" + event.Container + "}"
	case event.Container != "":
		about.FieldPath = "spec.containers{" + event.Container + "}"
	}
	r[crc32.ChecksumIEEE([]byte(pod.UID))%uint32(len(r))].Event(about, event.Type, event.Reason, event.Message)
}

// A persistentSink has an event sent again after a busy API server has failed to store it. A broadcaster
// does that for any error but an API server's answer.
type persistentSink struct{ record.EventSink }

func (s persistentSink) Create(event *corev1.Event) (*corev1.Event, error) {
	created, err := s.EventSink.Create(event)
	if answer, is := errors.AsType[*apierrors.StatusError](err); is && answer.ErrStatus.Code >= http.StatusTooManyRequests {
		err = errors.New(err.Error())
	}
	return created, err
}

// A narration is how far one pod's commits have been told. A step is repeated when its status could not be written.
type narration struct {
	uid       types.UID
	seq       uint64
	asKubelet *mirror.Kubelet
}

// narrations are by name. Only one look at a name runs at a time, so the lock covers only the map.
type narrations struct {
	mu     sync.Mutex
	byName map[cache.ObjectName]*narration
}

func (n *narrations) of(pod *corev1.Pod) *narration {
	n.mu.Lock()
	defer n.mu.Unlock()
	name := cache.MetaObjectToName(pod)
	if known := n.byName[name]; known == nil || known.uid != pod.UID {
		n.byName[name] = &narration{uid: pod.UID, asKubelet: mirror.NewKubelet(pod)}
	}
	return n.byName[name]
}

func (n *narrations) forget(name cache.ObjectName) {
	n.mu.Lock()
	defer n.mu.Unlock()
	delete(n.byName, name)
}

// narrate records the Kubernetes events for a pod's commits. It comes before the status that marks them as told,
// since a write that seems to have failed may have been stored.
func (s *session) narrate(ctx context.Context, pod *corev1.Pod, commits []events.Commit) {
	story := s.narrations.of(pod)
	for _, commit := range commits {
		if commit.Seq <= story.seq {
			continue
		}
		story.seq = commit.Seq
		for i, event := range commit.Events {
			if severity := severityOf(event); severity != "" && !isPartingReport(commit.Events[i:]) {
				s.recorder.Event(pod, severity, events.TypeOf(event), s.Owner.Plain(describe.Sentence(event)))
			}
			for _, told := range story.asKubelet.Tell(event) {
				told.Message = s.Owner.Plain(told.Message + s.detail(ctx, told.Detail))
				s.recorder.record(pod, told)
			}
		}
	}
}

// warn records the warnings of a step that has been taken.
func (s *session) warn(pod *corev1.Pod, step mirror.Step) {
	if step.Warning && step.Status != nil {
		s.recorder.Event(pod, corev1.EventTypeWarning, step.Status.Reason, step.Status.Message)
	}
	for _, change := range step.Unheeded {
		s.recorder.Event(pod, corev1.EventTypeWarning, "NoEffect", change)
	}
}

// detail gives a stored text as the end of a message.
func (s *session) detail(ctx context.Context, subject string) string {
	if subject == "" {
		return ""
	}
	text, found, _ := s.controller.SavedText(ctx, subject) // The event is worth recording without it.
	if !found {
		return ""
	}
	return ": " + text
}

// severityOf is empty for an event that says nothing to the pod's owner.
func severityOf(event events.Event) string {
	troubled := false
	switch e := event.(type) {
	case events.PodCreated, events.PodUpdated, events.NodeChosen, events.Bound, events.StepCompleted, events.StatusReported,
		events.ContactRestored, events.DeletionRequested, events.Unbound,
		events.InputsChosen, events.ArtifactSaved, events.CacheSaved, events.CellKept, events.KeepEnded:
	case events.DispatchFailed, events.ContactLost, events.EvictionRequested, events.ArtifactMissing, events.CacheNotSaved:
		troubled = true
	case events.PodWaiting:
		troubled = e.Reason != "WaitingForCell"
	case events.PodFinished:
		troubled = e.Phase == corev1.PodFailed
	case events.AttemptEnded:
		if e.Message == "" {
			return ""
		}
		troubled = true
	default:
		return ""
	}
	if troubled {
		return corev1.EventTypeWarning
	}
	return corev1.EventTypeNormal
}

// isPartingReport reports whether the first event is the last status of an attempt, just before the pod moves.
func isPartingReport(rest events.List) bool {
	if len(rest) < 2 {
		return false
	}
	_, reported := rest[0].(events.StatusReported)
	_, moves := rest[1].(events.AttemptEnded)
	return reported && moves
}
