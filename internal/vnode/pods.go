package vnode

import (
	"context"
	"errors"
	"net"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/client-go/tools/cache"

	"github.com/cellactor/cellactor/client"
	"github.com/cellactor/cellactor/commands"
	"github.com/cellactor/cellactor/events"
	"github.com/cellactor/cellactor/internal/vnode/twin"
	"github.com/cellactor/cellactor/internal/workload"
)

// look brings the cluster's pod of a name and the controller's into step.
func (s *shift) look(ctx context.Context, name cache.ObjectName, yield func()) error {
	facts, err := s.gather(ctx, name)
	if err != nil {
		return err
	}
	step, err := s.Owner.Decide(facts)
	if err != nil {
		return err
	}
	// A controller that refuses new pods for now must not hold up the deletions that make room.
	if step.Create != nil {
		yield()
		if step, err = s.create(ctx, facts, step.Create); err != nil {
			return err
		}
	}
	if step.Recheck > 0 {
		s.podQueue.AddAfter(name, step.Recheck)
	}
	return errors.Join(s.command(ctx, facts.Pod, step), s.publish(ctx, facts.Pod, step))
}

func (s *shift) gather(ctx context.Context, name cache.ObjectName) (f twin.Facts, err error) {
	f = twin.Facts{Pod: s.cached(name), DNS: s.clusterDNS()}
	target := commands.Get{Namespace: name.Namespace, Name: name.Name}
	if f.Holder, err = s.find(ctx, target); err != nil {
		return f, err
	}
	if f.Holder != nil && client.HasExpired(f.Holder) {
		f.Holder = nil
	}
	if s.Owner.Doubtful(f) {
		if f.Pod, err = s.uncached(ctx, name); err != nil {
			return f, err
		}
	}
	if f.Pod != nil {
		f.Supplied, f.Obstacle = s.supplies.of(f.Pod)
		if f.Twin, target.UID = f.Holder, string(f.Pod.UID); f.Holder == nil || f.Holder.UID != f.Pod.UID {
			if f.Twin, err = s.find(ctx, target); err != nil {
				return f, err
			}
		}
	}
	if f.News, err = s.commits(ctx, events.PodKey(name.Namespace, name.Name), f.NewsAfter()); err != nil {
		return f, err
	}
	if f.RunsOnce() {
		f.Restore, err = s.lastRestore(ctx)
	}
	f.Now = time.Now()
	return f, err
}

// find gives nil only if the controller says that it has no such pod.
func (s *shift) find(ctx context.Context, target commands.Get) (*corev1.Pod, error) {
	pod, err := s.controller.Pod(ctx, target)
	if commands.CodeOf(err) == commands.NotFound {
		return nil, nil
	}
	return pod, err
}

func (s *shift) uncached(ctx context.Context, name cache.ObjectName) (*corev1.Pod, error) {
	selector := fields.AndSelectors(boundTo(s.Owner.Node), fields.OneTermEqualSelector(metav1.ObjectNameField, name.Name))
	list, err := s.api.CoreV1().Pods(name.Namespace).List(ctx, metav1.ListOptions{FieldSelector: selector.String()})
	if err != nil || len(list.Items) == 0 {
		return nil, err
	}
	return &list.Items[0], nil
}

func (s *shift) commits(ctx context.Context, key events.Key, after uint64) (commits []events.Commit, err error) {
	for commit, err := range s.controller.Log(ctx, client.LogOptions{Entity: key, After: after}) {
		if err != nil {
			return nil, err
		}
		commits = append(commits, commit)
	}
	return commits, nil
}

func (s *shift) lastRestore(ctx context.Context) (string, error) {
	commits, err := s.commits(ctx, events.ClusterKey, 0)
	return twin.LastRestore(commits), err
}

func (s *shift) clusterDNS() workload.DNS {
	dns := s.DNS
	if service, err := s.services.Services(metav1.NamespaceSystem).Get("kube-dns"); len(dns.Servers) == 0 && err == nil && net.ParseIP(service.Spec.ClusterIP) != nil {
		dns.Servers = []string{service.Spec.ClusterIP}
	}
	return dns
}

// create gives what is left to do. An accepted pod is heard of from the log.
func (s *shift) create(ctx context.Context, facts twin.Facts, manifest *corev1.Pod) (twin.Step, error) {
	reply, err := s.controller.CreatePod(ctx, manifest, client.WriteOptions{})
	if refusal, refused := errors.AsType[*commands.Error](err); refused {
		if step, final := twin.Refused(facts, refusal); final {
			return step, nil
		}
		if refusal.Code == commands.Unavailable {
			s.recorder.Event(facts.Pod, corev1.EventTypeWarning, string(refusal.Code), refusal.Message)
		}
	}
	// The owner is the node's own mark.
	ours := func(warning string) bool { return strings.HasPrefix(warning, "metadata.ownerReferences") }
	return twin.Step{Unheeded: slices.DeleteFunc(reply.Warnings, ours)}, err
}

func (s *shift) command(ctx context.Context, pod *corev1.Pod, step twin.Step) (err error) {
	switch {
	case step.Delete != nil:
		_, err = s.controller.DeletePod(ctx, *step.Delete)
	case step.Update != nil:
		_, err = s.controller.UpdatePod(ctx, step.Update, client.WriteOptions{})
		if code := commands.CodeOf(err); code == commands.Invalid || code == commands.TooLarge {
			s.recorder.Event(pod, corev1.EventTypeWarning, twin.ReasonRefused, "the change has no effect: "+err.Error())
			return nil
		}
	}
	return err
}

func (s *shift) publish(ctx context.Context, pod *corev1.Pod, step twin.Step) error {
	if pod == nil {
		return nil
	}
	pods := s.api.CoreV1().Pods(pod.Namespace)
	if step.Status != nil {
		changed := *pod
		changed.Status = *step.Status
		if _, err := pods.UpdateStatus(ctx, &changed, metav1.UpdateOptions{}); err != nil {
			return unlessGone(err)
		}
	}
	s.narrate(pod, step)
	if !step.Remove {
		return nil
	}
	return unlessGone(pods.Delete(ctx, pod.Name, metav1.DeleteOptions{GracePeriodSeconds: new(int64(0)), Preconditions: metav1.NewUIDPreconditions(string(pod.UID))}))
}

// unlessGone leaves a pod that has gone to the watch, which will tell of it.
func unlessGone(err error) error {
	if apierrors.IsNotFound(err) {
		return nil
	}
	return err
}
