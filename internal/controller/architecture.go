package controller

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/distribution/reference"
	"github.com/google/go-containerregistry/pkg/authn"
	corev1 "k8s.io/api/core/v1"

	"github.com/cellactor/cellactor/events"
	"github.com/cellactor/cellactor/internal/cell/image"
	"github.com/cellactor/cellactor/internal/cell/pullsecret"
	"github.com/cellactor/cellactor/internal/podspec"
	"github.com/cellactor/cellactor/internal/workload"
)

const (
	// inspectTimeout is what a silent registry adds to a pod's start.
	inspectTimeout = 5 * time.Second
	// inspectionLasts lets a burst of alike pods share one.
	inspectionLasts = time.Minute
	maxInspections  = 32
)

// inspections are the recent looks at images, which are under way or have a result.
type inspections struct {
	recent sync.Map
	slots  chan struct{}
}

// architectureOf answers a protocol.AskArchitecture.
func (c *Controller) architectureOf(ctx context.Context, pod *corev1.Pod) string {
	possible := []string{"amd64", "arm64"}
	ctx, cancel := context.WithTimeout(ctx, 2*inspectTimeout)
	defer cancel()
	for _, container := range podspec.Containers(pod) {
		if has := c.inspect(ctx, pod, container.Image); len(has) > 0 {
			possible = slices.DeleteFunc(possible, func(architecture string) bool { return !slices.Contains(has, architecture) })
		}
	}
	if len(possible) == 1 {
		return possible[0]
	}
	return ""
}

type inspection struct {
	done          chan struct{}
	architectures []string
}

// inspect gives nothing for an image that cannot be read: its cell will say why.
func (c *Controller) inspect(ctx context.Context, pod *corev1.Pod, name string) []string {
	key, fresh := fmt.Sprintln(name, pod.Namespace, pod.Spec.ImagePullSecrets), &inspection{done: make(chan struct{})}
	shared, underWay := c.inspections.recent.LoadOrStore(key, fresh)
	if !underWay {
		go func() {
			defer close(fresh.done)
			time.AfterFunc(inspectionLasts, func() { c.inspections.recent.Delete(key) })
			c.inspections.slots <- struct{}{}
			defer func() { <-c.inspections.slots }()
			ctx, cancel := context.WithTimeout(c.life, inspectTimeout)
			defer cancel()
			fresh.architectures, _ = image.Architectures(ctx, name, c.loginsFor(ctx, pod, name))
		}()
	}
	select {
	case <-shared.(*inspection).done:
		return shared.(*inspection).architectures
	case <-ctx.Done():
		return nil
	}
}

// loginsFor gives those that the pod's cell would pull with.
func (c *Controller) loginsFor(ctx context.Context, pod *corev1.Pod, name string) []authn.Basic {
	var logins []pullsecret.Login
	for _, secret := range pod.Spec.ImagePullSecrets {
		if current := c.store.Values.Get(events.SecretKey(pod.Namespace, secret.Name)).State.Current; current != nil {
			contents, err := c.vault.Unseal(ctx, current.Sealed)
			parsed, _ := pullsecret.Parse(workload.Values{Found: err == nil, Type: current.Type, Data: contents.Data})
			logins = append(logins, parsed...)
		}
	}
	matching := pullsecret.For(name, logins)
	if named, err := reference.ParseDockerRef(name); err == nil && len(matching) == 0 {
		if login, found, _ := c.ec2.Login(ctx, reference.Domain(named)); found {
			return []authn.Basic{login}
		}
	}
	return matching
}
