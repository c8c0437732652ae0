package salvage

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/cellactor/cellactor/events"
	"github.com/cellactor/cellactor/internal/api/files"
	"github.com/cellactor/cellactor/internal/api/files/filestest"
	"github.com/cellactor/cellactor/internal/api/journal"
	"github.com/cellactor/cellactor/internal/api/output"
	"github.com/cellactor/cellactor/internal/api/protocol"
	"github.com/cellactor/cellactor/internal/api/workload"
	"github.com/cellactor/cellactor/internal/dev/testbed"
	"github.com/cellactor/cellactor/internal/system/bell"
	"github.com/cellactor/cellactor/internal/system/filetree"
)

const (
	after   = time.Hour
	holdFor = 24 * time.Hour
	scope   = "pod/job/1"
)

var claim = events.Claim{Pod: "job", UID: "1", Node: "cell", Slot: protocol.WorkloadSlot}

// A controller is a fake, which answers nothing while it is away.
type controller struct {
	workload.Observer
	store   filestest.Memory
	links   []files.Link
	changed bell.Bell

	mu   sync.Mutex
	away bool
	// leavesAfter counts down the requests for files, and waiting counts those that have had to wait.
	leavesAfter, waiting int
	heard                []string
}

func (c *controller) with(change func()) {
	c.mu.Lock()
	defer c.mu.Unlock()
	change()
	c.changed.Ring()
}

func (c *controller) await(ctx context.Context, holds func() bool) error {
	return c.changed.Until(ctx, func() bool {
		c.mu.Lock()
		defer c.mu.Unlock()
		return holds()
	})
}

func (c *controller) eventually(t *testing.T, what string, holds func() bool) {
	t.Helper()
	testbed.Eventually(t, what, func() (does bool) {
		c.with(func() { does = holds() })
		return does
	})
}

func (c *controller) answer(ctx context.Context) error {
	c.with(func() {
		if c.away {
			c.waiting++
		}
	})
	return c.await(ctx, func() bool { return !c.away })
}

func (c *controller) Output(ctx context.Context, _ events.Claim, chunk output.Chunk) error {
	err := c.answer(ctx)
	if err == nil {
		c.with(func() { c.heard = append(c.heard, string(chunk.Data)) })
	}
	return err
}

func (c *controller) Files(ctx context.Context, _ events.Claim, request files.Request) (files.Response, error) {
	if len(request.Places) > 0 {
		return files.Response{}, errors.New("the controller has been told of the cell's paths")
	}
	if request.Op == files.Deposit {
		return files.Response{Links: c.links}, nil
	}
	if err := c.answer(ctx); err != nil {
		return files.Response{}, err
	}
	c.with(func() {
		c.leavesAfter--
		c.away = c.away || c.leavesAfter == 0
	})
	return c.store.Call(ctx, request)
}

func (c *controller) Status(_ events.Claim, status workload.Status) {
	c.with(func() { c.heard = append(c.heard, string(status.Phase)) })
}

func (c *controller) HasResult(events.Claim) (has bool) {
	c.with(func() { has = !c.away && slices.Contains(c.heard, string(corev1.PodSucceeded)) })
	return has
}

func (c *controller) wantHeard(t *testing.T, want ...string) {
	t.Helper()
	c.eventually(t, "the controller has heard all", func() bool { return len(c.heard) >= len(want) })
	c.with(func() {
		if !slices.Equal(c.heard, want) {
			t.Errorf("the controller has heard %q, want %q", c.heard, want)
		}
	})
}

// boot starts a keeper, and gives the way to power its cell off.
func boot(t *testing.T, options Options, c *controller) (k *Keeper, powerOff func()) {
	options.After, options.HoldFor, options.Log = after, holdFor, slog.New(slog.DiscardHandler)
	if options.Notice == nil {
		options.Notice = func() string { return "" }
	}
	k, err := Open(options)
	testbed.Must(t, err)
	k.Controller = c
	ctx, cancel := context.WithCancel(context.Background())
	var running sync.WaitGroup
	running.Go(func() { k.Run(ctx) })
	powerOff = func() {
		cancel()
		running.Wait()
	}
	t.Cleanup(powerOff)
	return k, powerOff
}

func inPhase(phase corev1.PodPhase) workload.Status {
	return workload.Status{PodStatus: corev1.PodStatus{Phase: phase}}
}

// artifact has several blobs.
var artifact = func() []byte {
	data := make([]byte, 8*files.MaxBlob)
	_, _ = rand.NewChaCha8([32]byte{}).Read(data)
	return data
}()

// finish plays a runtime whose pod has ended: it saves an artifact, hands over output, and reports. It calls the
// watchdog's Holds once the save waits for the controller.
func finish(t *testing.T, k *Keeper, c *controller) events.Tree {
	t.Helper()
	var tree events.Tree
	var saving sync.WaitGroup
	saving.Go(func() {
		remote := files.Remote{Call: func(ctx context.Context, r files.Request) (files.Response, error) { return k.Files(ctx, claim, r) }}
		var err error
		tree, err = remote.Save(t.Context(), scope, func(sink filetree.Sink) error {
			return sink(filetree.Entry{Path: "out", Type: filetree.File, Mode: 0o644, Size: int64(len(artifact))}, bytes.NewReader(artifact))
		})
		if err != nil {
			t.Error(err)
		}
	})
	c.eventually(t, "the save waits for the controller", func() bool { return c.waiting > 0 })
	k.Holds(after, true)
	saving.Wait()
	if !k.Holds(after, false) {
		t.Error("the cell may power off before it has the pod's result")
	}
	for i := range 2 {
		testbed.Must(t, k.Output(t.Context(), claim, output.Chunk{Data: fmt.Append(nil, "line ", i)}))
	}
	k.Status(claim, inPhase(corev1.PodSucceeded))
	return tree
}

func wantWhole(t *testing.T, c *controller, tree events.Tree) {
	t.Helper()
	_, err := c.store.Call(t.Context(), files.Request{Op: files.Seal, Scope: scope, Tree: tree})
	if err != nil || tree.Size != int64(len(artifact)) {
		t.Errorf("the store lacks the artifact %+v: %v", tree, err)
	}
}

func TestAResultOutlastsAStop(t *testing.T) {
	for name, first := range map[string]*controller{"away from the start": {away: true}, "leaves during the save": {leavesAfter: 6}} {
		t.Run(name, func(t *testing.T) {
			options := Options{Dir: t.TempDir(), KeepsDisk: true}
			k, powerOff := boot(t, options, first)
			tree := finish(t, k, first)
			if k.Holds(after, false) {
				t.Error("the cell stays up though it has the result on its disk")
			}
			powerOff()

			// The store has dropped whatever it got of the unsealed tree.
			next := &controller{away: true}
			k, _ = boot(t, options, next)
			if !k.Has(claim) {
				t.Error("the pod would be reported missing")
			}
			next.with(func() { next.away = false })
			next.wantHeard(t, "line 0", "line 1", "Succeeded")
			wantWhole(t, next, tree)
			testbed.Must(t, k.Remove(t.Context(), claim))
			if k.Has(claim) {
				t.Error("the pod is there after its removal")
			}
		})
	}
}

func TestAControllerThatReturnsGetsTheJournalBeforeTheResult(t *testing.T) {
	c, dir := &controller{away: true}, t.TempDir()
	k, _ := boot(t, Options{Dir: dir, KeepsDisk: true}, c)
	tree := finish(t, k, c)
	c.wantHeard(t)
	c.with(func() { c.away = false })
	c.wantHeard(t, "line 0", "line 1", "Succeeded")
	wantWhole(t, c, tree)
	k.Holds(time.Second, false)
	if info, err := os.Stat(filepath.Join(dir, journalFile)); err != nil || info.Size() > 0 {
		t.Errorf("the journal still takes room, as %v: %v", info, err)
	}
}

func TestNothingIsWrittenWhileThereIsAController(t *testing.T) {
	c, dir := &controller{}, t.TempDir()
	k, _ := boot(t, Options{Dir: dir}, c)
	k.Holds(time.Second, false)
	testbed.Must(t, k.Output(t.Context(), claim, output.Chunk{Data: []byte("line")}))
	k.Status(claim, inPhase(corev1.PodSucceeded))
	c.wantHeard(t, "line", "Succeeded")
	if k.Holds(after, false) {
		t.Error("the cell stays up for a result that the controller has")
	}
	if info, err := os.Stat(filepath.Join(dir, journalFile)); err != nil || info.Size() > 0 {
		t.Errorf("the journal is %v: %v", info, err)
	}
}

func TestAJournalThatWasCutShortHasNoResult(t *testing.T) {
	c, options := &controller{away: true}, Options{Dir: t.TempDir(), KeepsDisk: true}
	k, powerOff := boot(t, options, c)
	finish(t, k, c)
	k.Holds(after, false)
	powerOff()
	path := filepath.Join(options.Dir, journalFile)
	info, err := os.Stat(path)
	testbed.Must(t, err)
	testbed.Must(t, os.Truncate(path, info.Size()-1))

	next := &controller{}
	k, _ = boot(t, options, next)
	next.wantHeard(t, "line 0", "line 1")
	if k.Has(claim) {
		t.Error("the pod would wait for a result that never comes")
	}
}

func TestWithoutS3ASpotCellWaitsMuchLonger(t *testing.T) {
	c := &controller{away: true}
	k, _ := boot(t, Options{Dir: t.TempDir()}, c)
	finish(t, k, c)
	for alone, want := range map[time.Duration]bool{after: true, holdFor: true, holdFor + time.Minute: false} {
		if k.Holds(alone, false) != want {
			t.Errorf("after %s, the cell stays up: %t", alone, !want)
		}
	}
}

func TestASpotCellDepositsItsResultWithItsNotice(t *testing.T) {
	deposits := make(chan []byte, 1)
	var failOnce sync.Once
	bucket := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, err := io.ReadAll(r.Body)
		fails := err != nil || r.ContentLength != int64(len(body))
		failOnce.Do(func() { fails = true })
		if fails {
			w.WriteHeader(http.StatusServiceUnavailable)
			return
		}
		deposits <- body
	}))
	defer bucket.Close()
	c := &controller{away: true, links: []files.Link{{URL: bucket.URL}}}
	k, _ := boot(t, Options{Dir: t.TempDir(), Notice: func() string { return "reclaimed" }}, c)
	tree := finish(t, k, c)
	testbed.Eventually(t, "the cell may power off", func() bool { return !k.Holds(after, false) })

	next := &controller{}
	player := journal.Player{Claim: claim, Sink: next, Log: slog.New(slog.DiscardHandler)}
	testbed.Must(t, player.Play(t.Context(), bytes.NewReader(<-deposits)))
	next.wantHeard(t, "line 0", "line 1")
	wantWhole(t, next, tree)
	if result := player.Result; result == nil || result.Status.Phase != corev1.PodSucceeded || result.Notice != "reclaimed" {
		t.Errorf("the result is %+v", result)
	}
}

func TestAResultThatIsLateIsWrittenLongBeforeThePowerOff(t *testing.T) {
	options, first := Options{Dir: t.TempDir(), KeepsDisk: true}, &controller{away: true}
	k, breakAgent := boot(t, options, first)
	k.Status(claim, inPhase(corev1.PodRunning))
	var ending sync.WaitGroup
	ending.Go(func() {
		if err := k.Output(t.Context(), claim, output.Chunk{Data: []byte("last words")}); err != nil {
			t.Error(err)
		}
		k.Status(claim, inPhase(corev1.PodSucceeded))
	})
	testbed.Eventually(t, "the journal has the result", func() bool { return !k.Holds(time.Second, false) })
	ending.Wait()
	breakAgent()

	next := &controller{}
	boot(t, options, next)
	next.wantHeard(t, "last words", "Succeeded")
}

func TestAResultThatIsTakenAtOnceIsNotWritten(t *testing.T) {
	c, dir := &controller{away: true}, t.TempDir()
	k, _ := boot(t, Options{Dir: dir, KeepsDisk: true}, c)
	k.Status(claim, inPhase(corev1.PodRunning))
	k.Holds(time.Second, true)
	k.Status(claim, inPhase(corev1.PodSucceeded))
	k.Holds(time.Second, false)
	c.with(func() { c.away = false })
	k.Holds(time.Second, false)
	if info, err := os.Stat(filepath.Join(dir, journalFile)); err != nil || info.Size() > 0 {
		t.Errorf("the journal is %v: %v", info, err)
	}
}

func TestAFullDiskDoesNotKeepALateResultFromTheController(t *testing.T) {
	c := &controller{}
	k, _ := boot(t, Options{Dir: t.TempDir(), KeepsDisk: true}, c)
	k.Status(claim, inPhase(corev1.PodRunning))
	k.Holds(time.Second, false)
	k.Holds(time.Second, false)
	testbed.Must(t, k.file.Close()) // Every append now fails.
	sent := make(chan error, 1)
	go func() { sent <- k.Output(t.Context(), claim, output.Chunk{Data: []byte("line")}) }()
	testbed.Eventually(t, "the output is taken", func() bool {
		k.Holds(time.Second, false)
		return len(sent) > 0
	})
	testbed.Must(t, <-sent)
	c.wantHeard(t, "Running", "line")
}
