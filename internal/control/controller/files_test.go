package controller_test

import (
	"bytes"
	"context"
	"crypto/rand"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go/jetstream"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/cellactor/cellactor/client"
	"github.com/cellactor/cellactor/commands"
	"github.com/cellactor/cellactor/events"
	"github.com/cellactor/cellactor/internal/api/agentrpc"
	"github.com/cellactor/cellactor/internal/api/files"
	"github.com/cellactor/cellactor/internal/api/protocol"
	"github.com/cellactor/cellactor/internal/api/workload"
	"github.com/cellactor/cellactor/internal/control/controller/controllertest"
	"github.com/cellactor/cellactor/internal/control/filestore"
	"github.com/cellactor/cellactor/internal/dev/testbed"
	"github.com/cellactor/cellactor/internal/system/filetree"
)

func randomBytes(size int) []byte {
	data := make([]byte, size)
	_, _ = rand.Read(data)
	return data
}

func (r *rig) dirWith(contents map[string]string) string {
	dir := r.TempDir()
	for name, content := range contents {
		testbed.Must(r, os.MkdirAll(filepath.Dir(filepath.Join(dir, name)), 0o755))
		testbed.Must(r, os.WriteFile(filepath.Join(dir, name), []byte(content), 0o644))
	}
	return dir
}

func (r *rig) tryUpload(name string, size int) (client.Uploaded, error) {
	return r.client.Upload(r.Context(), r.dirWith(map[string]string{"data": string(randomBytes(size))}), client.UploadOptions{Name: name})
}

func (r *rig) upload(name string, size int) client.Uploaded {
	r.Helper()
	uploaded, err := r.tryUpload(name, size)
	testbed.Must(r, err)
	return uploaded
}

func (r *rig) wantRefusal(err error, code commands.Code, text string) {
	r.Helper()
	if commands.CodeOf(err) != code || !strings.Contains(err.Error(), text) {
		r.Errorf("got %v (%s), want %s with %q", err, commands.CodeOf(err), code, text)
	}
}

func (r *rig) wantFile(path, content string) {
	r.Helper()
	if got, err := os.ReadFile(path); err != nil || string(got) != content {
		r.Errorf("%s has %.40q (%v), want %.40q", path, got, err, content)
	}
}

func (r *rig) podFiles(name string) commands.FilesOfPod {
	r.Helper()
	found, err := r.client.PodFiles(r.Context(), commands.Get{Name: name})
	testbed.Must(r, err)
	return found
}

func (r *rig) removals(name string) (reasons []events.Removal) {
	for _, removed := range eventsOf[events.FilesRemoved](r, name) {
		reasons = append(reasons, removed.Reason)
	}
	return reasons
}

func entries(list ...filetree.Entry) filetree.Source {
	return func(sink filetree.Sink) error {
		for _, entry := range list {
			if err := sink(entry, io.LimitReader(rand.Reader, entry.Size)); err != nil {
				return err
			}
		}
		return nil
	}
}

func oneFile(path string, size int64) filetree.Source {
	return entries(filetree.Entry{Path: path, Type: filetree.File, Mode: 0o644, Size: size})
}

// podWith runs until it is told otherwise, and has a volume for each set of attributes.
func podWith(name, artifacts string, attributes ...string) string {
	metadata := "name: " + name
	if artifacts != "" {
		metadata += fmt.Sprintf(", annotations: {cellactor/artifacts: %q}", artifacts)
	}
	var volumes []string
	for i, attribute := range attributes {
		volumes = append(volumes, fmt.Sprintf("{name: v%d, csi: {driver: cellactor, volumeAttributes: {%s}}}", i, attribute))
	}
	return manifest(metadata, "Never", "serve") + "  volumes: [" + strings.Join(volumes, ", ") + "]\n"
}

// A standIn speaks for the fake cell of a running pod.
type standIn struct {
	files.Remote
	scope  string
	finish func(workload.Results) error
}

func (r *rig) standIn(pod string) standIn {
	r.Helper()
	created := r.accept(commands.CreatePod, pod)
	r.await(created, commands.StageRunning)
	claim := eventsOf[events.NodeChosen](r, created.Name)[0].Claim
	conn, err := r.controller.ConnectAsCell(claim.Node)
	testbed.Must(r, err)
	r.Cleanup(conn.Close)
	call := func(ctx context.Context, request files.Request) (answer files.Response, err error) {
		testbed.Eventually(r, "the store answers", func() bool {
			answer, err = agentrpc.RequestFiles(ctx, conn, claim, request)
			return commands.CodeOf(err) != commands.Unavailable
		})
		return answer, err
	}
	finish := func(results workload.Results) error {
		report := protocol.Report{Claim: claim, Revision: 1 << 62, Status: corev1.PodStatus{Phase: corev1.PodSucceeded}}
		report.Notes.Results = results
		_, err := agentrpc.Request(r.Context(), conn, claim.Node, agentrpc.FromAgent, report)
		if err == nil {
			r.await(created, commands.StageFinished)
		}
		return err
	}
	return standIn{Remote: files.Remote{Call: call}, scope: files.PodScope(created.Name, created.UID), finish: finish}
}

func (r *rig) save(remote files.Remote, scope string, source filetree.Source) events.Tree {
	r.Helper()
	tree, err := remote.Save(r.Context(), scope, source)
	testbed.Must(r, err)
	return tree
}

func savedAs(path string, tree events.Tree) []events.ArtifactSaved {
	return []events.ArtifactSaved{{Artifact: events.Artifact{Container: "main", Path: path}, Tree: tree}}
}

// wantUploadToBorrow leaves the finished pod "lender", and gives its artifact.
func (r *rig) wantUploadToBorrow() events.Tree {
	cell, out := r.standIn(podWith("lender", "/out")), r.TempDir()
	tree := r.save(cell.Remote, cell.scope, oneFile("out/app", 100<<10))
	testbed.Must(r, cell.finish(workload.Results{Saved: savedAs("/out", tree)}))
	testbed.Must(r, r.client.Download(r.Context(), tree, out, client.DownloadOptions{}))
	uploaded, err := r.client.Upload(r.Context(), out, client.UploadOptions{})
	if err != nil || uploaded.Moved > 1<<10 {
		r.Errorf("uploading what was downloaded: %+v, %v", uploaded, err)
	}
	testbed.Must(r, r.client.VerifyTree(r.Context(), "", uploaded.Tree))
	return tree
}

func TestFilesGoUpAndComeDown(t *testing.T) {
	onBoth(t, func(r *rig) {
		large := string(randomBytes(files.MaxBlob + 5))
		dir := r.dirWith(map[string]string{
			client.IgnoreFile: "\ufeff*.key\r!public.key\r\n/build/\r\n", ".gitignore": "large\n", "large": large, "a.key": "", "public.key": "",
			"build/x": "", "src/build/y": "why", "src/" + client.IgnoreFile: "z", "src/z": "", "z": "",
		})
		testbed.Must(r, syscall.Mkfifo(filepath.Join(dir, "pipe"), 0o600))
		first, err := r.client.Upload(r.Context(), dir, client.UploadOptions{Name: "src"})
		testbed.Must(r, err)
		var paths []string
		testbed.Must(r, r.client.ListTree(r.Context(), "", first.Tree, func(entry client.FileEntry) error {
			paths = append(paths, entry.Path)
			return nil
		}))
		const want = ". .cellactorignore .gitignore large public.key src src/.cellactorignore src/build src/build/y z"
		if strings.Join(paths, " ") != want || !slices.Equal(first.LeftOut, []string{"pipe"}) || !first.Created {
			r.Errorf("%+v has %q", first, paths)
		}
		if tracked, err := r.client.Upload(r.Context(), dir, client.UploadOptions{GitIgnore: true}); err != nil || tracked.Tree.Size > 100 {
			r.Errorf("with .gitignore: %+v, %v", tracked, err)
		}
		if r.options.NATS == "" {
			r.restart()
		}
		again, err := r.client.Upload(r.Context(), dir, client.UploadOptions{})
		if err != nil || again.Moved != 0 || again.Known < first.Tree.Size || again.Name != commands.AutomaticName(first.Tree) {
			r.Errorf("the second time: %+v, %v", again, err)
		}

		out := r.TempDir()
		testbed.Must(r, r.client.Download(r.Context(), first.Tree, out+"/all", client.DownloadOptions{}))
		testbed.Must(r, r.client.Download(r.Context(), first.Tree, out+"/part", client.DownloadOptions{Path: "/src", Rename: true}))
		var part client.Progress
		one := client.DownloadOptions{Path: "src/build/y", Rename: true, OnProgress: func(p client.Progress) { part = p }}
		testbed.Must(r, r.client.Download(r.Context(), first.Tree, out+"/one", one))
		if part.Total != 3 || part.Moved > 10<<10 {
			r.Errorf("one small file takes %+v", part)
		}
		r.wantFile(out+"/all/large", large)
		r.wantFile(out+"/part/build/y", "why")
		r.wantFile(out+"/one", "why")
		r.wantRefusal(r.client.Download(r.Context(), first.Tree, out, client.DownloadOptions{Path: "absent"}), commands.NotFound, "absent")
		if single, err := r.client.Upload(r.Context(), out+"/one", client.UploadOptions{}); err != nil || single.File != "one" {
			r.Errorf("a single file: %+v, %v", single, err)
		}
	})
}

func TestTheFileStoreChecksWhatItIsTold(t *testing.T) {
	r := start(t, func(o *setup) { o.Config.Files.MaxPerPod = resource.MustParse("1Mi") })
	ctx, store, input, other := t.Context(), r.client.FileStore("default"), r.upload("input", 100), r.upload("other", 100)

	t.Run("digests and sizes", func(*testing.T) {
		blobs := []files.Blob{files.BlobOf([]byte("one"))}
		_, err := store.Call(ctx, files.Request{Op: files.Put, Scope: files.Uploads, Blobs: blobs, Data: []byte("two")})
		r.wantRefusal(err, commands.Invalid, "another digest")
		unsent := events.Tree{Scope: files.Uploads, Digest: blobs[0].Digest}
		_, err = store.Call(ctx, files.Request{Op: files.Seal, Scope: files.Uploads, Tree: unsent})
		r.wantRefusal(err, commands.Conflict, "lacks a blob")
		claimed := input.Tree
		claimed.Entries++
		_, err = store.Call(ctx, files.Request{Op: files.Seal, Scope: files.Uploads, Tree: claimed})
		r.wantRefusal(err, commands.Invalid, "entries")
		r.refuse(commands.NotFound, commands.RecordUpload,
			fmt.Sprintf("{name: x, tree: {scope: uploads, digest: '%s', size: 1, entries: 2}}", input.Tree.Digest))
		_, err = r.tryUpload("large", 1<<20+1)
		r.wantRefusal(err, commands.TooLarge, "files.maxPerPod")
	})

	t.Run("a download never makes its target a link", func(*testing.T) {
		link := filetree.Entry{Path: "out", Type: filetree.Symlink, Target: ".."}
		below := filetree.Entry{Path: "out/sibling", Type: filetree.File, Size: 1}
		parent := t.TempDir()
		for _, source := range []filetree.Source{entries(link, below), entries(below, link)} {
			err := r.client.Download(ctx, r.save(store, files.Uploads, source), parent+"/target", client.DownloadOptions{Path: "out", Rename: true})
			found, _ := os.ReadDir(parent)
			if err == nil || len(found) > 1 || len(found) == 1 && !found[0].IsDir() {
				r.Errorf("got %v, and %v", err, found)
			}
		}
	})

	var artifact events.Tree
	t.Run("cells", func(*testing.T) {
		cell := r.standIn(podWith("build", "/out /lost", "upload: input", "cache: own, fallback: main"))
		testbed.Must(r, cell.Open(ctx, input.Tree)(func(filetree.Entry, io.Reader) error { return nil }))
		r.wantRefusal(cell.List(ctx, other.Tree, nil), commands.Forbidden, "inputs")
		foreign := []files.Blob{{Digest: other.Tree.Digest}}
		_, err := cell.Call(ctx, files.Request{Op: files.Get, Scope: files.Uploads, Tree: input.Tree, Blobs: foreign})
		r.wantRefusal(err, commands.Forbidden, "inputs")
		for _, scope := range []string{files.Uploads, files.CacheScope("main"), files.PodScope("build", "another")} {
			_, err := cell.Save(ctx, scope, oneFile("x", 1))
			r.wantRefusal(err, commands.Forbidden, "writes only")
		}
		artifact = r.save(cell.Remote, cell.scope, oneFile("out/a", 10))
		cache := r.save(cell.Remote, files.CacheScope("own"), oneFile("c", 10))
		if cell.finish(workload.Results{Saved: savedAs("/undeclared", artifact)}) == nil ||
			cell.finish(workload.Results{Saved: savedAs("/out", cache)}) == nil {
			r.Errorf("a strange result was taken")
		}
		unsealed := events.Tree{Scope: cell.scope, Digest: other.Tree.Digest}
		testbed.Must(r, cell.finish(workload.Results{Saved: slices.Concat(savedAs("/out", artifact), savedAs("/lost", unsealed))}))
		if got := r.podFiles("build"); len(got.Saved) != 1 || len(got.Missing) != 1 || got.Phase != corev1.PodFailed {
			r.Errorf("got %+v", got)
		}
		_, err = cell.Save(ctx, cell.scope, oneFile("late", 1))
		r.wantRefusal(err, commands.Forbidden, "claim")
	})

	t.Run("users", func(*testing.T) {
		viewer, confined := r.as("viewer", events.Viewer), r.as("confined", events.Operator, "team")
		testbed.Must(r, viewer.client.VerifyTree(ctx, "", artifact))
		r.wantRefusal(viewer.client.VerifyTree(ctx, "", input.Tree), commands.Forbidden, "operator")
		_, err := viewer.tryUpload("x", 1)
		r.wantRefusal(err, commands.Forbidden, "operator")
		r.wantRefusal(confined.client.VerifyTree(ctx, "default", artifact), commands.Forbidden, "confined")
		r.wantRefusal(confined.client.VerifyTree(ctx, "team", input.Tree), commands.NotFound, "not in the file store")
		r.save(confined.client.FileStore("team"), files.Uploads, oneFile("x", 1))
		_, err = confined.client.FileStore("").Save(ctx, files.Images, oneFile("x", 1))
		r.wantRefusal(err, commands.Forbidden, "confined")
		testbed.Must(r, r.client.VerifyTree(ctx, "", r.save(r.client.FileStore(""), files.Images, oneFile("x", 1))))
		_, err = store.Save(ctx, artifact.Scope, oneFile("x", 1))
		r.wantRefusal(err, commands.Forbidden, "write only")
	})

	t.Run("a pod waits for its upload", func(*testing.T) {
		created := r.accept(commands.CreatePod, podWith("early", "", "upload: late"))
		testbed.Eventually(r, "the pod waits", func() bool { return len(eventsOf[events.PodWaiting](r, "early")) > 0 })
		late := r.upload("late", 1)
		r.await(created, commands.StageRunning)
		if got := r.podFiles("early").Inputs; len(got) != 1 || got[0].Trees[0] != late.Tree {
			r.Errorf("got %+v", got)
		}
	})

	t.Run("an upload borrows from artifacts", func(*testing.T) { r.wantUploadToBorrow() })

	t.Run("a waiting pod keeps the artifacts of one that is deleted and archived", func(*testing.T) {
		created := r.accept(commands.CreatePod, podWith("patient", "", "artifactsOf: pod/lender", "upload: last"))
		saved := r.podFiles("lender").Saved
		r.await(r.accept(commands.DeletePod, "name: lender"), commands.StageDeleted)
		r.upload("last", 1)
		r.await(created, commands.StageRunning)
		r.archive()
		if got := r.podFiles("lender").Saved; r.inStream("lender") != "Archived" || !slices.Equal(got, saved) {
			r.Errorf("the stream has %s, and the pod %+v", r.inStream("lender"), got)
		}
	})

	t.Run("a damaged bucket", func(*testing.T) {
		conn, err := r.controller.ConnectAsCell("none")
		testbed.Must(r, err)
		defer conn.Close()
		js, err := jetstream.New(conn)
		testbed.Must(r, err)
		bucket, err := js.ObjectStore(ctx, filestore.ObjectBucket)
		testbed.Must(r, err)
		root, err := bucket.GetBytes(ctx, "default/uploads/"+other.Tree.Digest)
		if err != nil || !bytes.HasPrefix(root, []byte(`{"format":1`)) {
			r.Errorf("the stock client reads %q, %v", root, err)
		}
		stream, err := js.Stream(ctx, "OBJ_"+filestore.ObjectBucket)
		testbed.Must(r, err)
		chunk, err := stream.GetLastMsgForSubject(ctx, "$O."+filestore.ObjectBucket+".C.*."+strings.TrimPrefix(artifact.Digest, "sha256:")+".*")
		testbed.Must(r, err)
		_, err = js.Publish(ctx, chunk.Subject, bytes.ToUpper(chunk.Data))
		testbed.Must(r, err)
		for range 2 {
			if err := r.client.VerifyTree(ctx, "", artifact); !files.IsLost(err) {
				r.Errorf("a corrupted artifact gives %v", err)
			}
		}
		testbed.Must(r, js.DeleteObjectStore(ctx, filestore.ObjectBucket))
		r.restart()
		r.wantRefusal(r.client.VerifyTree(ctx, "", other.Tree), commands.NotFound, "damaged")
		failed := r.await(r.accept(commands.CreatePod, podWith("unlucky", "", "upload: other")), commands.StageFinished)
		if !strings.Contains(failed.Status.Message, "damaged") {
			r.Errorf("the pod has %+v", failed.Status)
		}
		testbed.Must(r, r.client.VerifyTree(ctx, "", r.upload("other", 100).Tree))
	})
}

var briefTimes = filestore.Times{
	Settle: time.Millisecond, Abandoned: time.Hour, Grace: 3 * time.Second, Hold: 3 * time.Second, Every: 20 * time.Millisecond,
}

func TestRoomIsMadeInOrder(t *testing.T) {
	const size = 900 << 10
	r := start(t, func(o *setup) { o.FileTimes, o.Config.Files.MaxTotal = briefTimes, new(resource.MustParse("5Mi")) })
	produce := func(name string, attributes ...string) (standIn, workload.Results) {
		cell := r.standIn(podWith(name, "/out", attributes...))
		return cell, workload.Results{Saved: savedAs("/out", r.save(cell.Remote, cell.scope, oneFile("out/a", size)))}
	}
	cell, listed := produce("listed")
	testbed.Must(t, cell.finish(listed))
	cell, deleted := produce("deleted", "cache: deps")
	deleted.CachesSaved = []events.CacheSaved{{Volume: "v0", Tree: r.save(cell.Remote, files.CacheScope("deps"), oneFile("c", size))}}
	testbed.Must(t, cell.finish(deleted))
	r.await(r.accept(commands.DeletePod, "name: deleted"), commands.StageDeleted)
	needed := r.upload("", size)
	r.accept(commands.CreatePod, podWith("waiting", "", "upload: "+needed.Name, "upload: never"))
	automatic := r.upload("", size)
	if got := r.podFiles("deleted").Saved; !slices.Equal(got, deleted.Saved) {
		t.Errorf("the deleted pod has %+v", got)
	}

	// What is still held is passed over, so the order shows only once the holds have ended.
	time.Sleep(briefTimes.Hold)
	r.upload("first", size)
	if !slices.Equal(r.removals(automatic.Name), []events.Removal{events.RemovedForRoom}) || len(r.removals("")) != 1 {
		t.Errorf("the automatic upload did not go first, and alone: %v", r.removals(""))
	}
	r.upload("second", size)
	if !slices.Equal(r.removals("deps"), []events.Removal{events.RemovedForRoom}) {
		t.Error("the cache did not go second")
	}
	testbed.Must(t, r.client.VerifyTree(t.Context(), "", deleted.Saved[0].Tree))
	r.upload("third", size)
	r.wantRefusal(r.client.VerifyTree(t.Context(), "", deleted.Saved[0].Tree), commands.NotFound, "dropped to make room")
	_, err := r.tryUpload("fourth", size)
	r.wantRefusal(err, commands.TooLarge, "files.maxTotal")
	testbed.Must(t, r.client.VerifyTree(t.Context(), "", listed.Saved[0].Tree))
	testbed.Must(t, r.client.VerifyTree(t.Context(), "", needed.Tree))

	r.accept(commands.CommandSubject(events.KindUpload, "delete"), "name: first")
	testbed.Eventually(t, "the deleted upload's bytes have gone", func() bool { return r.controller.FileBytes() < 5*size })
	r.upload("fourth", size)
}

func TestFilesExpireUnlessAPodNeedsThem(t *testing.T) {
	r := start(t, func(o *setup) { o.FileTimes, o.Config.Files.MaxAge.Duration = briefTimes, time.Second })
	r.accept(commands.CreatePod, podWith("waiting", "", "upload: needed", "artifactsOf: pod/awaited", "upload: never"))
	needed := r.upload("needed", 10)
	trees := map[string]events.Tree{}
	for _, name := range []string{"awaited", "other"} {
		cell := r.standIn(podWith(name, "/out"))
		trees[name] = r.save(cell.Remote, cell.scope, oneFile("out/a", 10))
		testbed.Must(t, cell.finish(workload.Results{Saved: savedAs("/out", trees[name])}))
	}
	unused := r.upload("unused", 10)
	r.restart()
	testbed.Eventually(t, "the unused upload has gone", func() bool { return r.client.VerifyTree(t.Context(), "", unused.Tree) != nil })
	if got := r.removals(""); !slices.Equal(got, []events.Removal{events.RemovedByAge}) {
		t.Errorf("the removals are %v", got)
	}
	testbed.Eventually(t, "the artifact has gone", func() bool { return r.client.VerifyTree(t.Context(), "", trees["other"]) != nil })
	r.wantRefusal(r.client.VerifyTree(t.Context(), "", trees["other"]), commands.NotFound, "expired after files.maxAge")
	const twoSmallTrees = 2 * 4 * (4 << 10)
	testbed.Eventually(t, "their bytes have gone", func() bool { return r.controller.FileBytes() == twoSmallTrees })
	testbed.Must(t, r.client.VerifyTree(t.Context(), "", needed.Tree))
	testbed.Must(t, r.client.VerifyTree(t.Context(), "", trees["awaited"]))
	late := r.await(r.accept(commands.CreatePod, podWith("late", "", "artifactsOf: pod/other")), commands.StageFinished)
	if !strings.Contains(late.Status.Message, "expired") {
		t.Errorf("the pod has %+v", late.Status)
	}
}

func TestServersOfTheLastReleaseAreNamedAsTheCause(t *testing.T) {
	r := start(t, func(o *setup) {
		o.Options = controllertest.StartCluster(t, func(settings *server.Options) {
			text, err := os.ReadFile(settings.ConfigFile)
			testbed.Must(t, err)
			// These are what docs/operations.md says to add.
			added := strings.NewReplacer(
				`{service: {account: CTL, subject: "cell.files.>"}, share: true}`, "", `{service: "cell.files.>"}`, "", `"cell.files.>", `, "")
			old := added.Replace(string(text))
			if old == string(text) || strings.Contains(old, commands.FilesPrefix) {
				t.Fatal("the steps of the upgrade do not match the configuration")
			}
			testbed.Must(t, os.WriteFile(settings.ConfigFile, []byte(old), 0o600))
			earlier, err := server.ProcessConfigFile(settings.ConfigFile)
			testbed.Must(t, err)
			settings.Accounts, settings.Nkeys = earlier.Accounts, earlier.Nkeys
		}).Options
	})
	for _, user := range []*rig{r.as("operator", events.Operator), r} {
		_, err := user.tryUpload("src", 1)
		r.wantRefusal(err, commands.Conflict, "earlier release")
	}
}
