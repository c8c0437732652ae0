package image

import (
	"bytes"
	"context"
	"crypto/rand"
	"errors"
	"io"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/tarball"
	corev1 "k8s.io/api/core/v1"

	"github.com/cellactor/cellactor/commands"
	"github.com/cellactor/cellactor/events"
	"github.com/cellactor/cellactor/internal/api/files"
	"github.com/cellactor/cellactor/internal/api/files/filestest"
	"github.com/cellactor/cellactor/internal/dev/testbed"
)

func send(t *testing.T, store files.Remote, archive *bytes.Buffer) (sent events.LoadedImage, _ error) {
	path := filepath.Join(t.TempDir(), "archive")
	testbed.Must(t, os.WriteFile(path, archive.Bytes(), 0o600))
	file, err := os.Open(path)
	testbed.Must(t, err)
	defer file.Close()
	err = Send(t.Context(), store, file, func(_ string, image events.LoadedImage) error {
		sent = image
		return nil
	})
	return sent, err
}

// fakeStore counts the bytes that it is sent and that it gives.
func fakeStore(moved *atomic.Int64) files.Remote {
	memory := &filestest.Memory{}
	return files.Remote{Call: func(ctx context.Context, request files.Request) (files.Response, error) {
		answer, err := memory.Call(ctx, request)
		answer.MaxSize = 1 << 30
		moved.Add(int64(len(request.Data) + len(answer.Data)))
		return answer, err
	}}
}

func TestAnOCIArchiveIsSentOrRefused(t *testing.T) {
	store := fakeStore(new(atomic.Int64))
	sent, err := send(t, store, tarOf(t, ociLayout(t, refName, "app:1")))
	testbed.Must(t, err)
	wantSays(t, open(t, t.TempDir()), Request{Name: "app:1", Policy: corev1.PullAlways, Loaded: &sent, Store: store}, runtime.GOARCH)

	hex, _ := firstBlob(t, saying(t, runtime.GOARCH))
	lacking, damaged := ociLayout(t, refName, "app:1"), ociLayout(t, refName, "app:1")
	blob := filepath.Join("blobs", "sha256", hex)
	testbed.Must(t, errors.Join(os.Remove(filepath.Join(lacking, blob)), os.WriteFile(filepath.Join(damaged, blob), nil, 0o600)))
	for says, dir := range map[string]string{"no name": ociLayout(t, refName, "latest"), "lacks blobs/": lacking, "damaged": damaged} {
		if _, err := send(t, store, tarOf(t, dir)); err == nil || !strings.Contains(err.Error(), says) {
			t.Errorf("Send = %v; want an error with %q", err, says)
		}
	}
}

func TestALayerMovesOnceAndACutFetchResumes(t *testing.T) {
	const size = 3 << 20
	noise := make([]byte, size)
	_, _ = rand.Read(noise)
	base := testbed.Layer(t, testbed.File("noise", 0o644, string(noise)))
	var moved atomic.Int64
	store := fakeStore(&moved)
	wantMoved := func(what string, least, most int64) {
		t.Helper()
		if got := moved.Swap(0); got < least || got > most {
			t.Errorf("%s moved %d bytes, want %d to %d", what, got, least, most)
		}
	}
	sendWith := func(note string) events.LoadedImage {
		var archive bytes.Buffer
		image := testbed.Image(t, v1.Config{}, base, testbed.Layer(t, testbed.File("note", 0o644, note)))
		testbed.Must(t, tarball.Write(name.MustParseReference("app:1"), image, &archive))
		sent, err := send(t, store, &archive)
		testbed.Must(t, err)
		return sent
	}
	first := sendWith("first")
	wantMoved("the first load", size, size+size/50)
	second := sendWith("second")
	wantMoved("the second load", 1, size/50)

	cache := open(t, t.TempDir())
	get := func(image events.LoadedImage, store files.Remote) error {
		found, err := cache.Get(t.Context(), Request{Name: "app:1", Loaded: &image, Store: store})
		found.Release()
		return err
	}
	packed, err := base.Compressed()
	testbed.Must(t, err)
	digest, err := base.Digest()
	testbed.Must(t, err)
	head, err := io.ReadAll(io.LimitReader(packed, 2<<20+5))
	testbed.Must(t, errors.Join(err, os.WriteFile(cache.partialPath(storeRepository, digest), head, 0o600)))
	testbed.Must(t, get(first, store))
	wantMoved("the resumed fetch", size/3, size/3+size/50)

	gone := files.Remote{Call: func(context.Context, files.Request) (files.Response, error) {
		return files.Response{}, commands.Refuse(commands.NotFound, "gone")
	}}
	testbed.Must(t, get(first, gone))
	if err := get(second, gone); err == nil || !strings.Contains(err.Error(), "run cellactor image load again") {
		t.Errorf("a lost image gives %v", err)
	}
	testbed.Must(t, get(second, store))
	wantMoved("the second fetch", 1, size/50)
}
