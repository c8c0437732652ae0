package virtualkubelet

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"strings"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/tools/cache"

	"github.com/cellactor/cellactor/client"
	"github.com/cellactor/cellactor/events"
	"github.com/cellactor/cellactor/internal/engine/backoff"
	"github.com/cellactor/cellactor/internal/frontend/virtualkubelet/mirror"
)

// dependencies keeps at the controller the Secrets and ConfigMaps that pods need, for as long as they do.
type dependencies struct {
	*session
	// life ends the watches.
	life  context.Context
	queue *queue[events.Key]

	mu    sync.Mutex
	uses  map[events.Key]*dependencyUse
	byPod map[types.UID][]*dependencyUse
}

// A dependencyUse is a dependency that is in use.
type dependencyUse struct {
	mirror.Dependency
	close context.CancelFunc
	// users has the name of each pod that needs the dependency. waiting has the pods that came after the last delivery began.
	users   map[types.UID]cache.ObjectName
	waiting map[types.UID]bool
	// obstacle is why the last delivery failed.
	obstacle string
	// heard is the last commit that changed the dependency, whoever asked for it.
	heard uint64

	// last belongs to the delivery under way.
	last delivery
}

func newDependencies(ctx context.Context, s *session) *dependencies {
	all := &dependencies{session: s, life: ctx, queue: newQueue[events.Key](ctx, s.Log),
		uses: map[events.Key]*dependencyUse{}, byPod: map[types.UID][]*dependencyUse{}}
	if s.NetworkAgent != "" {
		all.queue.Add(all.open(mirror.Dependency{Key: all.networkAgentKey(), Origin: mirror.NetworkAgent}).Key)
	}
	return all
}

func (s *dependencies) networkAgentKey() events.Key {
	return events.SecretKey(metav1.NamespaceSystem, s.Owner.Node+"-network-agent")
}

// require records a pod's dependencies. They never change, except that an empty list releases them.
func (s *dependencies) require(pod *corev1.Pod, needs []mirror.Dependency) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(needs) == 0 {
		s.release(pod.UID)
	}
	if s.byPod[pod.UID] != nil {
		return
	}
	for _, need := range needs {
		use := s.uses[need.Key]
		if use == nil {
			use = s.open(need)
		}
		use.users[pod.UID], use.waiting[pod.UID] = cache.MetaObjectToName(pod), true
		s.byPod[pod.UID] = append(s.byPod[pod.UID], use)
		s.queue.Add(use.Key)
	}
}

func (s *dependencies) open(dependency mirror.Dependency) *dependencyUse {
	ctx, cancel := context.WithCancel(s.life)
	use := &dependencyUse{Dependency: dependency, close: cancel, users: map[types.UID]cache.ObjectName{}, waiting: map[types.UID]bool{}}
	s.uses[use.Key] = use
	if dependency.Origin == mirror.Copy {
		go s.watchOriginal(ctx, dependency)
	}
	return use
}

func (s *dependencies) release(pod types.UID) {
	for _, use := range s.byPod[pod] {
		delete(use.waiting, pod)
		delete(use.users, pod)
		if len(use.users) == 0 {
			use.close()
			delete(s.uses, use.Key)
			s.queue.Add(use.Key)
		}
	}
	delete(s.byPod, pod)
}

// of reports whether each of the pod's dependencies has been delivered since the pod came, and otherwise any known obstacle.
func (s *dependencies) of(pod *corev1.Pod) (delivered bool, obstacle string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	uses := s.byPod[pod.UID]
	delivered = len(uses) > 0
	for _, use := range uses {
		delivered = delivered && !use.waiting[pod.UID]
		obstacle = cmp.Or(obstacle, use.obstacle)
	}
	return delivered, obstacle
}

// watchOriginal queues the dependency whenever its original changes. The delivery reads the values itself.
func (s *dependencies) watchOriginal(ctx context.Context, dependency mirror.Dependency) {
	begin := s.api.CoreV1().ConfigMaps(dependency.Key.Namespace).Watch
	if dependency.Key.Kind == events.KindSecret {
		begin = s.api.CoreV1().Secrets(dependency.Key.Namespace).Watch
	}
	for {
		// Each watch starts from the API server's cache, and has a timeout in case the connection is dead.
		options := metav1.SingleObject(metav1.ObjectMeta{Name: dependency.Original, ResourceVersion: "0"})
		options.TimeoutSeconds = new(int64(wait.Jitter(5*time.Minute, 1).Seconds()))
		changes, err := begin(ctx, options)
		s.queue.Add(dependency.Key) // It may have been deleted while nobody watched.
		if err == nil {
			for range changes.ResultChan() {
				s.queue.Add(dependency.Key)
			}
			changes.Stop()
		}
		if !backoff.Sleep(ctx, wait.Jitter(2*time.Second, 1)) {
			return
		}
	}
}

func (s *dependencies) serviceChanged(before, after *corev1.Service) {
	service := cmp.Or(after, before)
	s.mu.Lock()
	defer s.mu.Unlock()
	for key, use := range s.uses {
		if use.Origin == mirror.Services && key.Namespace == service.Namespace ||
			(use.Origin == mirror.Services || use.Origin == mirror.APIService) && isAPIService(service) {
			s.queue.Add(key)
		}
	}
}

// hear queues a dependency for repair if somebody else has changed it, or if a late command has brought it back.
func (s *dependencies) hear(record events.Record) {
	if !strings.Contains(record.Key.Name, s.Owner.Tag()) && record.Key != s.networkAgentKey() {
		return
	}
	deleted, applied := holds[events.ValuesDeleted](record, nil), holds[events.ValuesApplied](record, nil)
	s.mu.Lock()
	defer s.mu.Unlock()
	switch use := s.uses[record.Key]; {
	case use == nil && applied:
		s.queue.Add(record.Key)
	case use == nil:
	// Two processes of one node would replace each other's tokens without end.
	case deleted || applied && use.Origin != mirror.Tokens:
		use.heard = record.Seq
		s.queue.AddAfter(record.Key, time.Second)
	}
}

// findLeftovers queues the dependencies that an earlier process has delivered, so that the unused ones are removed.
func (s *dependencies) findLeftovers(ctx context.Context) error {
	ours := client.Selection{LabelSelector: mirror.DependencyLabel + "=" + s.Owner.Tag()}
	secrets, secretsErr := s.controller.Secrets(ctx, ours)
	for _, secret := range secrets {
		s.queue.Add(events.SecretKey(secret.Namespace, secret.Name))
	}
	configMaps, configMapsErr := s.controller.ConfigMaps(ctx, ours)
	for _, configMap := range configMaps {
		s.queue.Add(events.ConfigMapKey(configMap.Namespace, configMap.Name))
	}
	return cmp.Or(secretsErr, configMapsErr)
}

// deliver brings one dependency up to date, or removes it, and queues the pods that this affects.
func (s *dependencies) deliver(ctx context.Context, key events.Key, yield func()) error {
	s.mu.Lock()
	use := s.uses[key]
	if use == nil {
		s.mu.Unlock()
		_, err := s.remove(ctx, key)
		return err
	}
	served, heard := maps.Clone(use.waiting), use.heard
	s.mu.Unlock()

	err := s.refresh(ctx, use, heard, yield)
	// An API server that has just started refuses for a moment, which is not worth reporting on a pod.
	const transientTries = 8
	if errors.Is(err, client.ErrNoController) || s.life.Err() != nil || err != nil && s.queue.NumRequeues(key) < transientTries {
		return err
	}
	obstacle := ""
	if err != nil {
		obstacle = fmt.Sprintf("%s cannot be supplied: %s", describeDependency(use.Dependency), s.Owner.Plain(err.Error()))
		served = nil
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	for uid, name := range use.users {
		if served[uid] {
			delete(use.waiting, uid)
		}
		if served[uid] || obstacle != use.obstacle {
			s.podQueue.Add(name)
		}
	}
	use.obstacle = obstacle
	return err
}

func describeDependency(dependency mirror.Dependency) string {
	switch dependency.Origin {
	case mirror.Copy:
		return fmt.Sprintf("%s %q", dependency.Key.Kind, dependency.Original)
	case mirror.Tokens:
		return "the service account's token"
	}
	return "the Services' variables"
}
