package files_test

import (
	"bytes"
	"context"
	"crypto/sha256"
	"fmt"
	"io"
	"math/rand/v2"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/cellactor/cellactor/commands"
	"github.com/cellactor/cellactor/events"
	"github.com/cellactor/cellactor/internal/api/files"
	"github.com/cellactor/cellactor/internal/api/files/filestest"
	"github.com/cellactor/cellactor/internal/dev/testbed"
	"github.com/cellactor/cellactor/internal/system/filetree"
)

type item struct {
	filetree.Entry
	data []byte
}

func fileOf(path string, size int) item {
	data := make([]byte, size)
	_, _ = rand.NewChaCha8(sha256.Sum256([]byte(path))).Read(data)
	return item{filetree.Entry{Path: path, Type: filetree.File, Mode: 0o644, ModTime: time.Unix(1e9, 5), Size: int64(size)}, data}
}

// project is a source tree of about 3 MB.
func project() (items []item) {
	for i := range 600 {
		items = append(items, fileOf(fmt.Sprintf("src/%03d.c", i), i*i%9973))
	}
	return items
}

func sourceOf(items ...item) filetree.Source {
	return func(sink filetree.Sink) error {
		for _, it := range items {
			if err := sink(it.Entry, bytes.NewReader(it.data)); err != nil {
				return err
			}
		}
		return nil
	}
}

func read(source filetree.Source) (all []string, err error) {
	err = source(func(e filetree.Entry, content io.Reader) error {
		data, err := io.ReadAll(content)
		all = append(all, fmt.Sprintf("%c %q %v %d %q %x", e.Type, e.Path, e.Mode, e.ModTime.UnixNano(), e.Target, sha256.Sum256(data)))
		return err
	})
	return all, err
}

func save(t testing.TB, store *filestest.Memory, items ...item) (tree events.Tree, sent int64) {
	var moved atomic.Int64
	remote := files.Remote{Call: store.Call, OnProgress: func(n, _ int64) { moved.Add(n) }}
	tree, err := remote.Save(context.Background(), files.Uploads, sourceOf(items...))
	testbed.Must(t, err)
	return tree, moved.Load()
}

var oddItems = []item{
	{Entry: filetree.Entry{Path: ".", Type: filetree.Dir, Mode: 0o755, ModTime: time.Unix(-5, 0)}},
	{Entry: filetree.Entry{Path: "a link", Type: filetree.Symlink, Mode: 0o777, Target: "../b %c\n"}},
	fileOf("latin\xe9\r", 1), fileOf("empty", 0), fileOf("exact", files.MaxBlob), fileOf("long", 5*files.MaxBlob+1),
}

func TestATreeComesBackAsItWasSaved(t *testing.T) {
	for _, items := range [][]item{nil, oddItems, project()} {
		store := &filestest.Memory{}
		tree, _ := save(t, store, items...)
		got, err := read(files.Remote{Call: store.Call}.Open(t.Context(), tree))
		want, _ := read(sourceOf(items...))
		if diff := cmp.Diff(want, got); err != nil || diff != "" {
			t.Errorf("%v\n%s", err, diff)
		}
	}
}

// A tree of format 1 must stay readable, so this one is written out by hand.
func TestFormat1(t *testing.T) {
	store := &filestest.Memory{}
	put := func(text string) (digest, named string) {
		blob := files.BlobOf([]byte(text))
		store.Set(files.Uploads, blob.Digest, []byte(text))
		return blob.Digest, fmt.Sprintf(`{"digest":%q,"size":%d}`, blob.Digest, blob.Size)
	}
	content, _ := put("hi")
	_, list := put(content + " 2\n")
	_, index := put("f 1755 7 8 2 a%20b%2Fc \nl 777 7 8 0 d a%20b\n")
	digest, _ := put(`{"format":1,"index":[` + index + `],"list":[` + list + `]}`)
	got, err := read(files.Remote{Call: store.Call}.Open(t.Context(), events.Tree{Scope: files.Uploads, Digest: digest, Size: 2, Entries: 2}))
	want := []string{
		fmt.Sprintf(`f "a b/c" trwxr-xr-x 7000000008 "" %x`, sha256.Sum256([]byte("hi"))),
		fmt.Sprintf(`l "d" -rwxrwxrwx 7000000008 "a b" %x`, sha256.Sum256(nil)),
	}
	if diff := cmp.Diff(want, got); err != nil || diff != "" {
		t.Errorf("%v\n%s", err, diff)
	}
}

func TestABarelyChangedTreeSendsLittle(t *testing.T) {
	store := &filestest.Memory{}
	_, first := save(t, store, project()...)
	checkout := project()
	for i := range checkout {
		checkout[i].ModTime = time.Unix(2e9, int64(i))
	}
	for name, items := range map[string][]item{
		"a fresh checkout": checkout,
		"a longer file":    slices.Replace(project(), 100, 101, fileOf("src/100.c", 7000)),
		"a new file":       slices.Insert(project(), 0, fileOf("Makefile", 300)),
		"a file less":      slices.Delete(project(), 300, 301),
	} {
		if _, sent := save(t, store, items...); sent == 0 || sent > first/15 {
			t.Errorf("%s: sent %d bytes, after %d at first", name, sent, first)
		}
	}
}

func TestSoDoesASmallOne(t *testing.T) {
	for changed := range 80 {
		store, small := &filestest.Memory{}, project()[100:180]
		_, first := save(t, store, small...)
		small[changed] = fileOf(small[changed].Path, len(small[changed].data)+1)
		if _, sent := save(t, store, small...); sent > first/10 {
			t.Errorf("after a change to %s: sent %d bytes, after %d at first", small[changed].Path, sent, first)
		}
	}
}

func TestNoDamagedOrMissingBlobGoesUnnoticed(t *testing.T) {
	store := &filestest.Memory{}
	remote := files.Remote{Call: store.Call}
	items := project()[:40]
	tree, _ := save(t, store, items...)
	var blobs []files.Blob
	testbed.Must(t, remote.Blobs(t.Context(), tree, func(blob files.Blob) error {
		blobs = append(blobs, blob)
		return nil
	}))
	if len(blobs) < 4 {
		t.Fatalf("the tree has only the blobs %v", blobs)
	}
	for _, blob := range blobs {
		for _, instead := range [][]byte{make([]byte, max(blob.Size, 1)), nil} {
			store.Set(tree.Scope, blob.Digest, instead)
			if _, err := read(remote.Open(t.Context(), tree)); err == nil {
				t.Errorf("%s was replaced by %d zeros, and the tree opened", blob.Digest, len(instead))
			}
		}
		save(t, store, items...)
	}
}

func TestATreeGivesNoMoreThanWasRecorded(t *testing.T) {
	store := &filestest.Memory{}
	tree, _ := save(t, store, fileOf("a", 10), fileOf("b", 10))
	for _, lie := range [][2]int{{19, 2}, {21, 2}, {20, 1}, {20, 3}} {
		tree.Size, tree.Entries = int64(lie[0]), lie[1]
		if _, err := read(files.Remote{Call: store.Call}.Open(t.Context(), tree)); err == nil {
			t.Errorf("the tree opened as %+v", tree)
		}
	}
}

func TestABlobThatIsCollectedBeforeTheSealIsSentAgain(t *testing.T) {
	store, only, seals := &filestest.Memory{}, fileOf("a", 10), 0
	remote := files.Remote{Call: func(ctx context.Context, request files.Request) (files.Response, error) {
		if request.Op == files.Seal {
			seals++
			if seals == 1 {
				store.Set(request.Scope, files.BlobOf(only.data).Digest, nil)
			}
		}
		return store.Call(ctx, request)
	}}
	tree, err := remote.Save(t.Context(), files.Uploads, sourceOf(only))
	testbed.Must(t, err)
	if _, err := read(remote.Open(t.Context(), tree)); err != nil || seals != 2 {
		t.Errorf("got %v after %d seals", err, seals)
	}
}

func TestAHugeFileIsRefusedBeforeItIsRead(t *testing.T) {
	sparse := item{Entry: filetree.Entry{Path: "sparse", Type: filetree.File, Size: 1 << 50}}
	_, err := files.Remote{Call: (&filestest.Memory{}).Call, MaxSize: 1 << 30}.Save(t.Context(), files.Uploads, sourceOf(sparse))
	if commands.CodeOf(err) != commands.TooLarge || !strings.Contains(err.Error(), "sparse") {
		t.Errorf("got %v", err)
	}
}

func FuzzDecodeRequest(f *testing.F) {
	data := []byte("data")
	testbed.Seed(f, 50, files.Request{Op: files.Put, Scope: files.Uploads, Blobs: []files.Blob{files.BlobOf(data)}, Data: data}.Encode())
	f.Fuzz(func(t *testing.T, body []byte) {
		request, err := files.DecodeRequest(body)
		if err != nil || request.Op != files.Put {
			return
		}
		if parts, err := files.Split(request.Blobs, request.Data); err == nil && !bytes.Equal(slices.Concat(parts...), request.Data) {
			t.Errorf("the parts of %q are not its data", body)
		}
	})
}

func FuzzIndex(f *testing.F) {
	testbed.Seed(f, 50, "d 755 7 8 0 a \nl 777 7 8 0 a%2Fb ..\n", "d 755 7 8 0 a%2F..%2F.. \nd 755 7 8 0 %2Fa \n")
	f.Fuzz(func(t *testing.T, index []byte) {
		store, blob := &filestest.Memory{}, files.BlobOf(index)
		root := fmt.Appendf(nil, `{"format":1,"index":[{"digest":%q,"size":%d}]}`, blob.Digest, blob.Size)
		tree := events.Tree{Digest: files.BlobOf(root).Digest, Entries: 2}
		store.Set("", blob.Digest, index)
		store.Set("", tree.Digest, root)
		_ = files.Remote{Call: store.Call}.List(t.Context(), tree, func(e filetree.Entry) error {
			if strings.HasPrefix(e.Path, "/") || slices.Contains(strings.Split(e.Path, "/"), "..") {
				t.Errorf("the index gave the path %q", e.Path)
			}
			return nil
		})
	})
}

func TestAFewBlobsCannotStandForEndlessWork(t *testing.T) {
	store := &filestest.Memory{}
	put := func(text string) (digest, named string) {
		blob := files.BlobOf([]byte(text))
		store.Set(files.Uploads, blob.Digest, []byte(text))
		return blob.Digest, fmt.Sprintf(`{"digest":%q,"size":%d}`, blob.Digest, blob.Size)
	}
	content, _ := put("x")
	_, list := put(strings.Repeat(content+" 1\n", 100))
	_, index := put("f 644 0 0 100 a \n")
	for want, indexes := range map[string]string{"too many blobs": index, "a blob twice": index + "," + index} {
		digest, _ := put(`{"format":1,"index":[` + indexes + `],"list":[` + list + `]}`)
		tree := events.Tree{Scope: files.Uploads, Digest: digest, Size: 100, Entries: 1}
		err := files.Remote{Call: store.Call}.Blobs(t.Context(), tree, func(files.Blob) error { return nil })
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}
