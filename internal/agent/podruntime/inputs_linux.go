package podruntime

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"sync"
	"sync/atomic"

	corev1 "k8s.io/api/core/v1"

	"github.com/cellactor/cellactor/events"
	"github.com/cellactor/cellactor/internal/agent/podruntime/tree"
	"github.com/cellactor/cellactor/internal/api/workload"
	"github.com/cellactor/cellactor/internal/kube/kubelet"
	"github.com/cellactor/cellactor/internal/kube/podspec"
	"github.com/cellactor/cellactor/internal/system/disk"
	"github.com/cellactor/cellactor/internal/system/filetree"
)

// inputs are the volumes that are filled from the file store.
type inputs struct {
	// volumes are set at the start, with the caches last.
	volumes []*inputVolume
	// filling is guarded by the pod's mutex.
	filling bool
	// owning guards the volumes' users.
	owning sync.Mutex
}

type inputVolume struct {
	podspec.FileVolume
	dir, from string
	trees     []events.Tree
	// chosen says that the workload has an input for it, and writable that some container can change it.
	chosen, writable bool
	ownership
}

// startFilling fills the volumes in the background, before any container starts. The caller holds mu.
func (p *pod) startFilling() {
	if p.alive.Err() != nil {
		return
	}
	var others, caches []*inputVolume
	given := p.latest.Load().Inputs
	for _, spec := range podspec.FileVolumes(p.Pod) {
		dir, mounted := p.sandbox.VolumeDir(spec.Name)
		if !mounted {
			continue
		}
		v := &inputVolume{FileVolume: spec, dir: dir}
		v.writable = slices.ContainsFunc(podspec.Containers(p.Pod), func(c corev1.Container) bool { return p.mayWrite(c, v.Name) })
		if i := slices.IndexFunc(given, func(input events.Input) bool { return input.Volume == v.Name }); i >= 0 {
			v.chosen, v.from, v.trees = true, given[i].From, given[i].Trees
		}
		if v.Cache == "" {
			others = append(others, v)
		} else {
			caches = append(caches, v)
		}
	}
	if p.inputs.volumes = slices.Concat(others, caches); len(p.inputs.volumes) == 0 {
		return
	}
	p.inputs.filling, p.holdsStarts = true, true
	p.startChore(func() {
		err := p.fillAll()
		p.mu.Lock()
		defer p.mu.Unlock()
		if err != nil && p.alive.Err() == nil {
			p.lacksInput = p.forStatus(err.Error())
			p.grace.start(0)
		}
		first := p.containers[0]
		first.state = first.state.Wait(kubelet.DefaultWait(p.Pod), "")
		p.inputs.filling, p.holdsStarts = false, false
	})
}

// fillAll leaves each volume whole or empty.
func (p *pod) fillAll() error {
	var meter fillMeter
	filling, done := context.WithCancel(p.alive)
	var watcher sync.WaitGroup
	defer watcher.Wait()
	defer done()
	watcher.Go(func() { p.showFilling(filling, &meter) })
	var used int64
	for _, v := range p.inputs.volumes {
		progress := newFillProgress(v)
		meter.Store(progress)
		err := p.fill(v, progress, used)
		if err == nil {
			used += progress.allBytes
			continue
		}
		if left := tree.Empty(v.dir); left != nil || v.Cache == "" || p.alive.Err() != nil {
			return fmt.Errorf("cannot fill volume %q from %s: %w", v.Name, cmp.Or(v.from, "the file store"), errors.Join(err, left))
		}
		failure := workload.CacheNotFilled{Volume: v.Name, Message: p.forStatus(err.Error())}
		p.mu.Lock()
		p.notes.CachesNotFilled = append(slices.Clip(p.notes.CachesNotFilled), failure)
		p.mu.Unlock()
	}
	return nil
}

func (p *pod) fill(v *inputVolume, progress *fillProgress, used int64) error {
	if !v.chosen {
		return errors.New("no files were chosen for it")
	}
	if limit := p.storageLimit(); !limit.IsZero() && used+progress.allBytes > limit.Value() {
		return fmt.Errorf("the pod's inputs need %d bytes, and its limit on ephemeral-storage is %s", used+progress.allBytes, &limit)
	}
	if err := p.filler().mayWrite(p.alive, progress.allBytes); err != nil {
		return err
	}
	root, err := os.OpenRoot(v.dir)
	if err != nil {
		return err
	}
	defer root.Close()
	for _, stored := range v.trees {
		source := progress.count(p.withinDisk(p.alive, p.store().Open(p.alive, stored)))
		if err := filetree.Unpack(root, source, filetree.UnpackOptions{SetTop: true}); err != nil {
			return err
		}
	}
	return p.giveToFSGroup(root)
}

func (p *pod) filler() *volumeFiller {
	return &volumeFiller{space: func() (disk.Space, error) { return disk.Stat(p.dir) }}
}

// withinDisk fails at the entry that would take the disk past its threshold.
func (p *pod) withinDisk(ctx context.Context, source filetree.Source) filetree.Source {
	filler := p.filler()
	return func(sink filetree.Sink) error {
		return source(func(entry filetree.Entry, content io.Reader) error {
			if err := filler.mayWrite(ctx, entry.Size); err != nil {
				return err
			}
			return sink(entry, content)
		})
	}
}

// A fillMeter has the progress of the volume that is being filled.
type fillMeter = atomic.Pointer[fillProgress]

type fillProgress struct {
	volume               string
	bytes, entries       atomic.Int64
	allBytes, allEntries int64
}

func newFillProgress(v *inputVolume) *fillProgress {
	f := &fillProgress{volume: v.Name}
	for _, stored := range v.trees {
		f.allBytes += stored.Size
		f.allEntries += int64(stored.Entries)
	}
	return f
}

func (f *fillProgress) count(source filetree.Source) filetree.Source {
	return func(sink filetree.Sink) error {
		return source(func(entry filetree.Entry, content io.Reader) error {
			defer f.entries.Add(1)
			return sink(entry, io.TeeReader(content, f))
		})
	}
}

func (f *fillProgress) Write(data []byte) (int, error) {
	f.bytes.Add(int64(len(data)))
	return len(data), nil
}

// showFilling reports as often as a pull does. A message that is the same as before makes no report.
func (p *pod) showFilling(ctx context.Context, meter *fillMeter) {
	for looks := 0; sleep(ctx, kubelet.PullReportDelay(looks, p.latest.Load().StartWithin), nil); looks++ {
		if f := meter.Load(); f != nil {
			message := kubelet.FillMessage(f.volume, f.bytes.Load(), f.allBytes, f.entries.Load(), f.allEntries)
			first := p.containers[0]
			p.change(func() { first.state = first.state.Wait(kubelet.FillingVolumes, message) })
		}
	}
}
