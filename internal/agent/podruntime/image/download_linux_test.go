package image

import (
	"crypto/rand"
	"fmt"
	"io"
	"net/http"
	"os"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	v1 "github.com/google/go-containerregistry/pkg/v1"

	"github.com/cellactor/cellactor/internal/dev/testbed"
)

func firstBlob(t *testing.T, image v1.Image) (hex string, content []byte) {
	layers, err := image.Layers()
	testbed.Must(t, err)
	digest, err := layers[0].Digest()
	testbed.Must(t, err)
	packed, err := layers[0].Compressed()
	testbed.Must(t, err)
	defer packed.Close()
	content, err = io.ReadAll(packed)
	testbed.Must(t, err)
	return digest.Hex, content
}

// A flakyBlob is an image's only layer, of some 13 kB, behind a server that a test controls.
type flakyBlob struct {
	says    string
	content []byte
	request Request

	mu sync.Mutex
	// offsets are those that were asked for.
	offsets []int
}

// newFlakyBlob calls serve with the number of the request, from 1.
func newFlakyBlob(t *testing.T, serve func(b *flakyBlob, w http.ResponseWriter, r *http.Request, try, offset int)) *flakyBlob {
	b, registry := &flakyBlob{}, testbed.NewRegistry(t)
	for range 800 {
		b.says += rand.Text()
	}
	image := saying(t, b.says)
	registry.Push(t, "app:1", image)
	var hex string
	hex, b.content = firstBlob(t, image)
	b.request.Name = registry.Front(t, hex, func(w http.ResponseWriter, r *http.Request) {
		var offset int
		_, _ = fmt.Sscanf(r.Header.Get("Range"), "bytes=%d-", &offset) // Without a range it is 0.
		b.mu.Lock()
		b.offsets = append(b.offsets, offset)
		try := len(b.offsets)
		b.mu.Unlock()
		serve(b, w, r, try, offset)
	}) + "/app:1"
	return b
}

// send promises the rest of the blob, and sends at most so many bytes of it.
func (b *flakyBlob) send(w http.ResponseWriter, offset, most int) {
	w.Header().Set("Content-Length", fmt.Sprint(len(b.content)-offset))
	if offset > 0 {
		w.Header().Set("Content-Range", fmt.Sprintf("bytes %d-%d/%d", offset, len(b.content)-1, len(b.content)))
		w.WriteHeader(http.StatusPartialContent)
	}
	_, _ = w.Write(b.content[offset:min(offset+most, len(b.content))])
	w.(http.Flusher).Flush()
}

func (b *flakyBlob) wantOffsets(t *testing.T, want ...int) {
	t.Helper()
	b.mu.Lock()
	defer b.mu.Unlock()
	if !slices.Equal(b.offsets, want) {
		t.Errorf("asked from the bytes %v, want %v", b.offsets, want)
	}
}

const all = 1 << 20

func TestACutDownloadResumesAsLongAsItAdvances(t *testing.T) {
	b := newFlakyBlob(t, func(b *flakyBlob, w http.ResponseWriter, _ *http.Request, try, offset int) {
		b.send(w, offset, 2000*(try%2))
	})
	if !wantSays(t, open(t, t.TempDir()), b.request, b.says).Downloaded {
		t.Error("the download is not reported")
	}
	want := []int{0}
	for offset := 2000; offset < len(b.content); offset += 2000 {
		want = append(want, offset, offset)
	}
	b.wantOffsets(t, want...)
}

func TestADownloadOutlivesAFailedPull(t *testing.T) {
	b := newFlakyBlob(t, func(b *flakyBlob, w http.ResponseWriter, _ *http.Request, try, offset int) {
		b.send(w, offset, map[int]int{1: 500, 2 + maxTries: all}[try])
	})
	dir := t.TempDir()
	wantFails(t, open(t, dir), b.request, "stopped at byte 500")
	wantSays(t, open(t, dir), b.request, b.says)
	b.wantOffsets(t, 0, 500, 500, 500, 500, 500)
	if wantSays(t, open(t, dir), b.request, b.says).Downloaded {
		t.Error("a cached image is reported as downloaded")
	}
}

func TestAServerMayIgnoreOrRefuseARange(t *testing.T) {
	for _, refuses := range []bool{false, true} {
		b := newFlakyBlob(t, func(b *flakyBlob, w http.ResponseWriter, _ *http.Request, try, offset int) {
			if refuses && offset > 0 {
				w.WriteHeader(http.StatusRequestedRangeNotSatisfiable)
				return
			}
			b.send(w, 0, 3000*try)
		})
		wantSays(t, open(t, t.TempDir()), b.request, b.says)
	}
}

func TestADownloadThatGetsNowhereFails(t *testing.T) {
	for says, start := range map[string]func(offset int) int{
		"ignores Range": func(int) int { return 0 }, "got the range": func(offset int) int { return 2 * offset },
	} {
		b := newFlakyBlob(t, func(b *flakyBlob, w http.ResponseWriter, _ *http.Request, try, offset int) {
			b.send(w, start(offset), 500-try)
		})
		wantFails(t, open(t, t.TempDir()), b.request, says)
	}
}

func TestAStalledDownloadResumes(t *testing.T) {
	var stalled atomic.Bool
	b := newFlakyBlob(t, func(b *flakyBlob, w http.ResponseWriter, r *http.Request, _, offset int) {
		if offset > 0 {
			b.send(w, offset, all)
			return
		}
		b.send(w, 0, 500)
		stalled.Store(true)
		<-r.Context().Done()
	})
	cache := open(t, t.TempDir())
	patient := cache.transport
	// Only the first try of the layer is timed closely, so that a busy machine fails no other request.
	cache.transport = fakeTransport(func(r *http.Request) (*http.Response, error) {
		response, err := patient.RoundTrip(r)
		if err == nil && response.ContentLength == int64(len(b.content)) {
			response.Body.(*stallLimitedBody).limit = 50 * time.Millisecond
		}
		return response, err
	})
	wantSays(t, cache, b.request, b.says)
	if !stalled.Load() {
		t.Error("nothing stalled")
	}
}

func TestACellSeesTheProgressOfAnothersDownload(t *testing.T) {
	proceed := make(chan struct{})
	b := newFlakyBlob(t, func(b *flakyBlob, w http.ResponseWriter, r *http.Request, _, _ int) {
		b.send(w, 0, 500)
		select {
		case <-proceed:
			_, _ = w.Write(b.content[500:])
		case <-r.Context().Done():
		}
	})
	dir, size := t.TempDir(), int64(len(b.content))
	meters := []*Meter{{}, {}}
	wantAll := func(want Progress) {
		testbed.Eventually(t, fmt.Sprintf("both show %+v", want), func() bool {
			first, _ := meters[0].Read()
			second, _ := meters[1].Read()
			return first == want && second == want
		})
	}
	var cells sync.WaitGroup
	for _, meter := range meters {
		cache := open(t, dir)
		cells.Go(func() { wantSays(t, cache, Request{Name: b.request.Name, Meter: meter}, b.says) })
	}
	wantAll(Progress{Downloaded: 500, Total: size})
	close(proceed)
	cells.Wait()
	wantAll(Progress{Downloaded: size, Unpacked: size, Total: size})
	b.wantOffsets(t, 0)
}

func TestUnpackingShowsOnTheMeter(t *testing.T) {
	dir := t.TempDir() + "/layer"
	testbed.Must(t, os.Mkdir(dir+unfinished, 0o700))
	var meter Meter
	meter.layers.Store(&[]meteredLayer{{dir: dir, size: 10}})
	_, err := gauged(strings.NewReader("0123456789"), gaugeOf(dir)).Read(make([]byte, 4))
	if got, _ := meter.Read(); err != nil || got.Unpacked != 4 {
		t.Errorf("got %+v, %v", got, err)
	}
}
