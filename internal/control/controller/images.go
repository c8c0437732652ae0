package controller

import (
	"github.com/cellactor/cellactor/actors/loadedimage"
	"github.com/cellactor/cellactor/events"
	"github.com/cellactor/cellactor/internal/api/protocol"
	"github.com/cellactor/cellactor/internal/api/workload"
	"github.com/cellactor/cellactor/internal/engine/entity"
	"github.com/cellactor/cellactor/internal/engine/reactor"
	"github.com/cellactor/cellactor/internal/kube/podspec"
)

// withLoadedImages tells a node which of an order's images are in the file store now. That costs no commit, and no question.
func (c *Controller) withLoadedImages(order reactor.Message) reactor.Message {
	complete := func(w workload.Workload) workload.Workload {
		w.Images = c.store.LoadedImages(podspec.Images(w.Pod)...)
		return w
	}
	switch m := order.(type) {
	case protocol.Prepare:
		return protocol.Prepare{Workload: complete(m.Workload)}
	case protocol.Start:
		return protocol.Start{Workload: complete(m.Workload)}
	case protocol.Update:
		return protocol.Update{Workload: complete(m.Workload)}
	case protocol.Pull:
		m.Loaded = c.store.LoadedImages(m.Images...)
		return m
	}
	return order
}

func (c *Controller) pinImages(pin func(namespace string, tree events.Tree)) {
	c.store.Images.Each(func(fold *entity.Fold[loadedimage.State]) {
		for _, variant := range fold.State.Image.Variants {
			pin("", variant.Tree)
		}
	})
}
