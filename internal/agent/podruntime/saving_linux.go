package podruntime

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"time"

	"github.com/cellactor/cellactor/events"
	"github.com/cellactor/cellactor/internal/agent/podruntime/rootfs"
	"github.com/cellactor/cellactor/internal/api/files"
	"github.com/cellactor/cellactor/internal/kube/kubelet"
	"github.com/cellactor/cellactor/internal/kube/podspec"
	"github.com/cellactor/cellactor/internal/system/filetree"
)

var (
	errNeverStarted = errors.New("the container never started")
	errCutShort     = errors.New("the pod was stopped before it had finished")
	errRemoved      = errors.New("the pod was removed from its cell before the files were saved")
)

// strandedAfter keeps a cell whose controller is gone for good from waiting, and costing, for ever.
const strandedAfter = time.Hour

// isStranded reports whether all that is left of the pod is a save that gets no answer. The save goes on all the same.
func (p *pod) isStranded(now time.Time) bool {
	askedAt := p.askedAt.Load()
	return p.alive.Err() != nil && askedAt != nil && now.Sub(*askedAt) > strandedAfter && len(p.runs()) == 0
}

func (p *pod) store() files.Remote {
	return files.Remote{Call: func(ctx context.Context, request files.Request) (files.Response, error) {
		p.askedAt.Store(new(time.Now()))
		return p.runtime.options.Observer.Files(ctx, p.Claim, request)
	}}
}

func (c *container) artifacts() []events.Artifact {
	return slices.DeleteFunc(podspec.Artifacts(c.pod.Pod), func(a events.Artifact) bool { return a.Container != c.name })
}

// saveArtifacts ends the chore that finish has begun. The results come in one report, since each is a commit.
func (c *container) saveArtifacts() {
	artifacts := c.artifacts()
	if len(artifacts) == 0 {
		return
	}
	p := c.pod
	p.mu.Lock()
	last := c.last
	p.mu.Unlock()
	var mirror *rootfs.Mirror
	unreachable := errNeverStarted
	if last != nil {
		mirror, unreachable = last.mirror(last.bundle.view.Projected...)
	}
	for _, artifact := range artifacts {
		saved, err := events.Tree{}, unreachable
		if err == nil {
			saved, err = p.save(files.PodScope(p.Claim.Pod, p.Claim.UID), mirror.Artifact(artifact.Path))
		}
		p.mu.Lock()
		p.noteArtifact(artifact, saved, err)
		p.mu.Unlock()
	}
	if mirror != nil {
		last.closeMirror(mirror)
	}
	p.change(func() {
		p.chores--
		p.holdsStarts = p.holdsStarts && c.role != kubelet.Init
	})
}

// noteArtifact needs mu.
func (p *pod) noteArtifact(artifact events.Artifact, saved events.Tree, err error) {
	if err != nil {
		p.notes.Missing = append(slices.Clip(p.notes.Missing), events.ArtifactMissing{Artifact: artifact, Message: p.forStatus(err.Error())})
		return
	}
	p.notes.Saved = append(slices.Clip(p.notes.Saved), events.ArtifactSaved{Artifact: artifact, Tree: saved})
}

// save stores a tree within what is left of the pod's limit. Only the pod's removal ends it early.
func (p *pod) save(scope string, source filetree.Source) (events.Tree, error) {
	p.saving.Lock()
	defer p.saving.Unlock()
	saved, err := p.store().Save(p.present, scope, func(sink filetree.Sink) error {
		total := p.savedBytes
		return source(func(entry filetree.Entry, content io.Reader) error {
			total += entry.Size
			if p.MaxFileBytes > 0 && total > p.MaxFileBytes {
				return fmt.Errorf("with %q the pod's files have more than %d bytes, which is files.maxPerPod", entry.Path, p.MaxFileBytes)
			}
			return sink(entry, content)
		})
	})
	if err != nil && p.present.Err() != nil {
		return saved, errRemoved
	}
	p.savedBytes += saved.Size
	return saved, err
}

// saveCaches follows the success of every container.
func (p *pod) saveCaches() {
	for _, v := range p.inputs.volumes {
		if v.Cache == "" || !v.writable {
			continue
		}
		saved, err := p.saveCache(v)
		p.mu.Lock()
		if err != nil {
			failure := events.CacheNotSaved{Volume: v.Name, Message: p.forStatus(err.Error())}
			p.notes.CachesNotSaved = append(slices.Clip(p.notes.CachesNotSaved), failure)
		} else if !slices.Equal(v.trees, []events.Tree{saved}) {
			p.notes.CachesSaved = append(slices.Clip(p.notes.CachesSaved), events.CacheSaved{Volume: v.Name, Tree: saved})
		}
		p.mu.Unlock()
	}
}

func (p *pod) saveCache(v *inputVolume) (events.Tree, error) {
	p.mu.Lock()
	cutShort := p.cutShort
	p.mu.Unlock()
	if cutShort {
		return events.Tree{}, errCutShort
	}
	root, err := os.OpenRoot(v.dir)
	if err != nil {
		return events.Tree{}, err
	}
	defer root.Close()
	return p.save(files.CacheScope(v.Cache), func(sink filetree.Sink) error {
		return filetree.Walk(root, filetree.Top, filetree.WalkOptions{})(func(entry filetree.Entry, content io.Reader) error {
			if entry.Path == filetree.Top {
				return nil // Its time would make each generation differ.
			}
			return sink(entry, content)
		})
	})
}
