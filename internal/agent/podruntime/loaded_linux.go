package podruntime

import (
	"context"
	"encoding/json"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/cellactor/cellactor/events"
	"github.com/cellactor/cellactor/internal/agent/podruntime/image"
	"github.com/cellactor/cellactor/internal/api/files"
	"github.com/cellactor/cellactor/internal/api/workload"
)

// askImageWithin is what an outage of the controller adds to a try that asks about its image.
const askImageWithin = 2 * time.Second

// A loadedTag is what a container last heard of its image. Only the container's own goroutine uses it.
type loadedTag struct {
	name string
	// image is nil unless it has been loaded.
	image *events.LoadedImage
	// failed says that the last try brought no image.
	failed bool
}

// loadedImage goes by the workload at first. It asks the controller only after a failure, since the image may have been loaded
// meanwhile, and at a restart from a loaded image whose policy is Always. Without an answer, what was known holds.
func (c *container) loadedImage(ctx context.Context, request image.Request) *events.LoadedImage {
	p, tag := c.pod, &c.loaded
	switch {
	case tag.name != request.Name:
		*tag = loadedTag{name: request.Name}
		if loaded, is := p.latest.Load().Images[request.Name]; is {
			tag.image = &loaded
		}
	case tag.failed || tag.image != nil && request.Policy == corev1.PullAlways:
		ctx, cancel := context.WithTimeout(ctx, askImageWithin)
		defer cancel()
		values, err := p.runtime.options.Observer.Values(ctx, p.Claim, events.Key{Kind: events.KindImage, Name: request.Name}, 0)
		var loaded events.LoadedImage
		if err == nil && !values.Found {
			tag.image = nil
		} else if err == nil && json.Unmarshal(values.Data[workload.LoadedImageKey], &loaded) == nil {
			tag.image = &loaded
		}
	}
	return tag.image
}

func (r *Runtime) imageStore(claim events.Claim) files.Remote {
	return files.Remote{Call: func(ctx context.Context, request files.Request) (files.Response, error) {
		return r.options.Observer.Files(ctx, claim, request)
	}}
}
