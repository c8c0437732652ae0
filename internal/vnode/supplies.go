package vnode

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
	"github.com/cellactor/cellactor/internal/backoff"
	"github.com/cellactor/cellactor/internal/vnode/twin"
)

// supplies keeps at the controller the Secrets and ConfigMaps that pods need, for as long as they do.
type supplies struct {
	*shift
	// life ends the watches.
	life  context.Context
	queue *queue[events.Key]

	mu     sync.Mutex
	lines  map[events.Key]*line
	claims map[types.UID][]*line
}

// A line is a supply that is in use.
type line struct {
	twin.Supply
	close context.CancelFunc
	// users has each pod's name. Those that are waiting came after the last delivery began.
	users   map[types.UID]cache.ObjectName
	waiting map[types.UID]bool
	// obstacle is why the last delivery failed.
	obstacle string
	// heard is the last commit that changed it, whoever asked for that.
	heard uint64

	// last belongs to the delivery under way.
	last delivery
}

func newSupplies(ctx context.Context, s *shift) *supplies {
	all := &supplies{shift: s, life: ctx, queue: newQueue[events.Key](ctx, s.Log), lines: map[events.Key]*line{}, claims: map[types.UID][]*line{}}
	if s.NetworkAgent != "" {
		all.queue.Add(all.open(twin.Supply{Key: all.networkAgentKey(), Origin: twin.NetworkAgent}).Key)
	}
	return all
}

func (s *supplies) networkAgentKey() events.Key {
	return events.SecretKey(metav1.NamespaceSystem, s.Owner.Node+"-network-agent")
}

// claim says what a pod needs, which changes only to nothing.
func (s *supplies) claim(pod *corev1.Pod, needs []twin.Supply) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(needs) == 0 {
		s.release(pod.UID)
	}
	if s.claims[pod.UID] != nil {
		return
	}
	for _, need := range needs {
		l := s.lines[need.Key]
		if l == nil {
			l = s.open(need)
		}
		l.users[pod.UID], l.waiting[pod.UID] = cache.MetaObjectToName(pod), true
		s.claims[pod.UID] = append(s.claims[pod.UID], l)
		s.queue.Add(l.Key)
	}
}

func (s *supplies) open(supply twin.Supply) *line {
	ctx, cancel := context.WithCancel(s.life)
	l := &line{Supply: supply, close: cancel, users: map[types.UID]cache.ObjectName{}, waiting: map[types.UID]bool{}}
	if s.lines[l.Key] = l; supply.Origin == twin.Copy {
		go s.watchOriginal(ctx, supply)
	}
	return l
}

func (s *supplies) release(pod types.UID) {
	for _, l := range s.claims[pod] {
		delete(l.waiting, pod)
		if delete(l.users, pod); len(l.users) == 0 {
			l.close()
			delete(s.lines, l.Key)
			s.queue.Add(l.Key)
		}
	}
	delete(s.claims, pod)
}

// of reports whether the pod's supplies are all there, and no older than the pod.
func (s *supplies) of(pod *corev1.Pod) (supplied bool, obstacle string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	lines := s.claims[pod.UID]
	supplied = len(lines) > 0
	for _, l := range lines {
		supplied, obstacle = supplied && !l.waiting[pod.UID], cmp.Or(obstacle, l.obstacle)
	}
	return supplied, obstacle
}

// watchOriginal takes from a watch only that there is news. A delivery reads for itself.
func (s *supplies) watchOriginal(ctx context.Context, supply twin.Supply) {
	begin := s.api.CoreV1().ConfigMaps(supply.Key.Namespace).Watch
	if supply.Key.Kind == events.KindSecret {
		begin = s.api.CoreV1().Secrets(supply.Key.Namespace).Watch
	}
	for {
		// Each starts from the API server's cache, and asks to be ended, in case the connection is dead.
		options := metav1.SingleObject(metav1.ObjectMeta{Name: supply.Original, ResourceVersion: "0"})
		options.TimeoutSeconds = new(int64(wait.Jitter(5*time.Minute, 1).Seconds()))
		changes, err := begin(ctx, options)
		s.queue.Add(supply.Key) // It may have been deleted while nobody watched.
		if err == nil {
			for range changes.ResultChan() {
				s.queue.Add(supply.Key)
			}
			changes.Stop()
		}
		if !backoff.Sleep(ctx, wait.Jitter(2*time.Second, 1)) {
			return
		}
	}
}

func (s *supplies) serviceChanged(before, after *corev1.Service) {
	service := cmp.Or(after, before)
	s.mu.Lock()
	defer s.mu.Unlock()
	for key, l := range s.lines {
		if l.Origin == twin.Services && key.Namespace == service.Namespace || (l.Origin == twin.Services || l.Origin == twin.APIService) && isAPIService(service) {
			s.queue.Add(key)
		}
	}
}

// hear has a supply put right that somebody else has changed, or that a late command has brought back.
func (s *supplies) hear(record events.Record) {
	if !strings.Contains(record.Key.Name, s.Owner.Tag()) && record.Key != s.networkAgentKey() {
		return
	}
	deleted, applied := holds[events.ValuesDeleted](record, nil), holds[events.ValuesApplied](record, nil)
	s.mu.Lock()
	defer s.mu.Unlock()
	switch l := s.lines[record.Key]; {
	case l == nil && applied:
		s.queue.Add(record.Key)
	case l == nil:
	// Two processes of one node would replace each other's tokens without end.
	case deleted || applied && l.Origin != twin.Tokens:
		l.heard = record.Seq
		s.queue.AddAfter(record.Key, time.Second)
	}
}

// findLeftovers has all that an earlier process has supplied looked at.
func (s *supplies) findLeftovers(ctx context.Context) error {
	ours := client.Selection{LabelSelector: twin.SupplyLabel + "=" + s.Owner.Tag()}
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

// deliver brings one supply up to date, or removes it, and wakes the pods to which that is news.
func (s *supplies) deliver(ctx context.Context, key events.Key, yield func()) error {
	s.mu.Lock()
	l := s.lines[key]
	if l == nil {
		s.mu.Unlock()
		_, err := s.remove(ctx, key)
		return err
	}
	served, heard := maps.Clone(l.waiting), l.heard
	s.mu.Unlock()

	err := s.refresh(ctx, l, heard, yield)
	// An API server that has just started refuses for a moment, which is no news for a pod.
	const passingTries = 8
	if errors.Is(err, client.ErrNoController) || s.life.Err() != nil || err != nil && s.queue.NumRequeues(key) < passingTries {
		return err
	}
	obstacle := ""
	if err != nil {
		obstacle, served = fmt.Sprintf("%s cannot be supplied: %s", describeSupply(l.Supply), s.Owner.Plain(err.Error())), nil
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	for uid, name := range l.users {
		if served[uid] {
			delete(l.waiting, uid)
		}
		if served[uid] || obstacle != l.obstacle {
			s.podQueue.Add(name)
		}
	}
	l.obstacle = obstacle
	return err
}

func describeSupply(supply twin.Supply) string {
	switch supply.Origin {
	case twin.Copy:
		return fmt.Sprintf("%s %q", supply.Key.Kind, supply.Original)
	case twin.Tokens:
		return "the service account's token"
	}
	return "the Services' variables"
}
