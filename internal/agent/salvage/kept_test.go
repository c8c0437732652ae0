package salvage

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/cellactor/cellactor/events"
	"github.com/cellactor/cellactor/internal/api/files"
	"github.com/cellactor/cellactor/internal/api/journal"
	"github.com/cellactor/cellactor/internal/dev/testbed"
	"github.com/cellactor/cellactor/internal/system/filetree"
)

// saveFromDisk saves the artifact's bytes as files of several sizes, and then removes those as a runtime would.
func saveFromDisk(t *testing.T, k *Keeper, locate func(dir, name string) string) events.Tree {
	t.Helper()
	dir, rest := t.TempDir(), artifact
	for i, size := range []int{10, 2000, 3000, 100, 5000, 40_000, len(artifact)} {
		part := rest[:min(size, len(rest))]
		testbed.Must(t, os.WriteFile(filepath.Join(dir, fmt.Sprint(i)), part, 0o600))
		rest = rest[len(part):]
	}
	root, err := os.OpenRoot(dir)
	testbed.Must(t, err)
	defer root.Close()
	remote := files.Remote{
		Locate: func(file *os.File) string { return locate(dir, filepath.Base(file.Name())) },
		Call: func(ctx context.Context, request files.Request) (files.Response, error) {
			request, err := files.DecodeRequest(request.Encode())
			if err != nil {
				return files.Response{}, err
			}
			return k.Files(ctx, claim, request)
		},
	}
	tree, err := remote.Save(t.Context(), scope, filetree.Walk(root, filetree.Top, filetree.WalkOptions{}))
	testbed.Must(t, err)
	testbed.Must(t, os.RemoveAll(dir))
	k.Status(claim, inPhase(corev1.PodSucceeded))
	return tree
}

func rightly(dir, name string) string { return filepath.Join(dir, name) }

func TestFilesAreKeptWhereTheyLie(t *testing.T) {
	for name, c := range map[string]struct {
		locate func(dir, name string) string
		copied bool
	}{
		"they are named":               {rightly, false},
		"one that is absent is copied": {func(dir, _ string) string { return rightly(dir, "absent") }, true},
		"and one that differs":         {func(dir, _ string) string { return rightly(dir, "5") }, true},
	} {
		t.Run(name, func(t *testing.T) {
			options := Options{Dir: t.TempDir(), KeepsDisk: true}
			k, powerOff := boot(t, options, &controller{away: true})
			k.Holds(after, true)
			tree := saveFromDisk(t, k, c.locate)
			k.Holds(after, false)
			powerOff()
			info, err := os.Stat(filepath.Join(options.Dir, journalFile))
			testbed.Must(t, err)
			if copied := info.Size() > int64(len(artifact)/100); copied != c.copied {
				t.Errorf("the journal has %d bytes, for files of %d", info.Size(), len(artifact))
			}

			next := &controller{}
			boot(t, options, next)
			next.wantHeard(t, "Succeeded")
			wantWhole(t, next, tree)
		})
	}
}

func TestAFileThatIsLostCostsOnlyItsTree(t *testing.T) {
	options := Options{Dir: t.TempDir(), KeepsDisk: true}
	k, powerOff := boot(t, options, &controller{away: true})
	k.Holds(after, true)
	tree := saveFromDisk(t, k, rightly)
	k.Holds(after, false)
	powerOff()
	testbed.Must(t, os.RemoveAll(k.keptPath()))

	next := &controller{}
	boot(t, options, next)
	next.wantHeard(t, "Succeeded")
	if _, err := next.store.Call(t.Context(), files.Request{Op: files.Seal, Scope: scope, Tree: tree}); err == nil {
		t.Error("the store has a tree whose files were lost")
	}
}

func TestLinksLastOnlyWhileTheControllerLacksTheFiles(t *testing.T) {
	for _, away := range []bool{false, true} {
		c := &controller{away: away}
		k, _ := boot(t, Options{Dir: t.TempDir(), KeepsDisk: true}, c)
		if away {
			k.Holds(after, true)
		}
		tree := saveFromDisk(t, k, rightly)
		c.with(func() { c.away = false })
		c.wantHeard(t, "Succeeded")
		wantWhole(t, c, tree)
		k.Holds(0, false)
		if links, err := os.ReadDir(k.keptPath()); err == nil {
			t.Errorf("the links %v are left", links)
		}
	}
}

func TestADepositHasTheFilesThatItsJournalNames(t *testing.T) {
	deposits := make(chan []byte, 1)
	bucket := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body) // The player tells.
		deposits <- body
	}))
	defer bucket.Close()
	k, _ := boot(t, Options{Dir: t.TempDir()}, &controller{away: true, links: []files.Link{{URL: bucket.URL}}})
	k.Holds(after, true)
	tree := saveFromDisk(t, k, rightly)
	testbed.Eventually(t, "the cell may power off", func() bool { return !k.Holds(after, false) })

	next := &controller{}
	player := journal.Player{Claim: claim, Sink: next, Log: slog.New(slog.DiscardHandler)}
	testbed.Must(t, player.Play(t.Context(), bytes.NewReader(<-deposits)))
	wantWhole(t, next, tree)
}
