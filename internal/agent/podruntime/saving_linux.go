package podruntime

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/cellactor/cellactor/events"
	"github.com/cellactor/cellactor/internal/api/files"
	"github.com/cellactor/cellactor/internal/api/workload"
	"github.com/cellactor/cellactor/internal/kube/kubelet"
	"github.com/cellactor/cellactor/internal/kube/podspec"
	"github.com/cellactor/cellactor/internal/system/filetree"
)

var (
	errNeverStarted = errors.New("the container never started")
	errStopped      = errors.New("the pod was stopped before the cache was saved")
	errDiskShort    = errors.New("the node's disk ran short before the files were saved")
	errRemoved      = errors.New("the pod was removed from its cell before the files were saved")
)

func (p *pod) store() files.Remote {
	return files.Remote{Call: func(ctx context.Context, request files.Request) (files.Response, error) {
		return p.runtime.options.Observer.Files(ctx, p.Claim, request)
	}}
}

func (c *container) artifacts() []events.Artifact {
	return slices.DeleteFunc(podspec.Artifacts(c.pod.Pod), func(a events.Artifact) bool { return a.Container != c.name })
}

// reportEvery gathers results, since each report is a commit. Yet none waits for a long save, which the cell may not outlive.
const reportEvery = time.Second

// saveArtifacts ends the chore that finish has begun.
func (c *container) saveArtifacts() {
	artifacts := c.artifacts()
	if len(artifacts) == 0 {
		return
	}
	p := c.pod
	saving, done := context.WithCancel(context.Background())
	var reporter sync.WaitGroup
	reporter.Go(func() {
		for sleep(saving, reportEvery, nil) {
			p.change(func() {})
		}
	})
	var hopeless error
	p.mu.Lock()
	last := c.last
	p.mu.Unlock()
	if last == nil || last.started == nil {
		hopeless = errNeverStarted
	} else if p.alive.Err() != nil {
		c.awaitOtherWriters()
	}
	for _, artifact := range artifacts {
		saved, err := events.Tree{}, hopeless
		if err == nil {
			saved, err = c.saveSteady(last.bundle, artifact.Path)
		}
		if errors.Is(err, workload.ErrStoreFails) {
			hopeless = err
		}
		p.mu.Lock()
		p.noteArtifact(artifact, saved, err)
		p.mu.Unlock()
	}
	done()
	reporter.Wait()
	p.change(func() {
		p.chores--
		p.holdsStarts = p.holdsStarts && c.role != kubelet.Init
	})
}

// saveSteady tries again if a file changes meanwhile. That is cheap, since the store has most of the blobs by then.
func (c *container) saveSteady(b *bundle, path string) (events.Tree, error) {
	const tries = 3
	p := c.pod
	for try := 1; ; try++ {
		saved, err := p.save(p.savable, files.PodScope(p.Claim.Pod, p.Claim.UID), b.forSaves.Artifact(path), c.placesIn(b))
		if try == tries || !errors.Is(err, filetree.ErrChanged) {
			return saved, err
		}
		// The pod waits for an init container's save, so its sidecars would never end.
		if try == tries-1 && c.role != kubelet.Init {
			c.awaitOtherWriters()
		}
	}
}

// awaitOtherWriters waits for the end of the containers that can write to one of this one's volumes.
func (c *container) awaitOtherWriters() {
	p := c.pod
	isAtWork := func(other *container) bool {
		return (other.stage == kubelet.Held || other.stage == kubelet.Active) && other.writesToVolumeOf(c)
	}
	_ = p.advanced.Until(p.savable, func() bool { // The save that follows gives the cause.
		p.mu.Lock()
		defer p.mu.Unlock()
		return !slices.ContainsFunc(p.containers, isAtWork)
	})
}

func (c *container) writesToVolumeOf(other *container) bool {
	isShared := func(mount corev1.VolumeMount) bool { return c.pod.mayWrite(c.latest(), mount.Name) }
	return slices.ContainsFunc(other.latest().VolumeMounts, isShared)
}

// noteArtifact needs mu.
func (p *pod) noteArtifact(artifact events.Artifact, saved events.Tree, err error) {
	if err != nil {
		p.notes.Missing = append(slices.Clip(p.notes.Missing), events.ArtifactMissing{Artifact: artifact, Message: p.forStatus(err.Error())})
		return
	}
	p.notes.Saved = append(slices.Clip(p.notes.Saved), events.ArtifactSaved{Artifact: artifact, Tree: saved})
}

// save stores a tree within what is left of the pod's limit.
func (p *pod) save(ctx context.Context, scope string, source filetree.Source, locate locator) (events.Tree, error) {
	p.saving.Lock()
	defer p.saving.Unlock()
	store := p.store()
	if p.runtime.options.TellsPlaces {
		store.Locate = locate
	}
	saved, err := store.Save(ctx, scope, func(sink filetree.Sink) error {
		total := p.savedBytes
		return source(func(entry filetree.Entry, content io.Reader) error {
			total += entry.Size
			if p.MaxFileBytes > 0 && total > p.MaxFileBytes {
				return fmt.Errorf("with %q the pod's files have more than %d bytes, which is files.maxPerPod", entry.Path, p.MaxFileBytes)
			}
			return sink(entry, content)
		})
	})
	if err != nil && ctx.Err() != nil {
		return saved, context.Cause(ctx)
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
		if errors.Is(err, workload.ErrStoreFails) {
			p.endCaching(err)
		}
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
	if err := context.Cause(p.cacheable); err != nil {
		return events.Tree{}, err
	}
	root, err := os.OpenRoot(v.dir)
	if err != nil {
		return events.Tree{}, err
	}
	defer root.Close()
	return p.save(p.cacheable, files.CacheScope(v.Cache), func(sink filetree.Sink) error {
		return filetree.Walk(root, filetree.Top, filetree.WalkOptions{})(func(entry filetree.Entry, content io.Reader) error {
			if entry.Path == filetree.Top {
				return nil // Its time would make each generation differ.
			}
			return sink(entry, content)
		})
	}, pathOf)
}
