package ui

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/cellactor/cellactor/client"
	"github.com/cellactor/cellactor/commands"
	"github.com/cellactor/cellactor/events"
	"github.com/cellactor/cellactor/internal/control/controller/controllertest"
	"github.com/cellactor/cellactor/internal/control/maintenance"
	"github.com/cellactor/cellactor/internal/dev/testbed"
	"github.com/cellactor/cellactor/internal/history/archive/store"
	"github.com/cellactor/cellactor/internal/history/backup"
	"github.com/cellactor/cellactor/internal/system/objects"
)

// podsOf gives the lanes of pods, oldest first.
func podsOf(now snapshot) (pods []*lane) {
	for _, c := range now.changes {
		if c.lane.Kind == events.KindPod && !slices.Contains(pods, c.lane) {
			pods = append(pods, c.lane)
		}
	}
	return pods
}

func hasPods(names ...string) func(snapshot) bool {
	return func(now snapshot) bool {
		return now.link != nil && slices.EqualFunc(podsOf(now), names, func(l *lane, name string) bool { return l.Name == name })
	}
}

func laneURL(s *Server, l *lane, what string) string {
	return fmt.Sprintf("%sapi/lanes/%d/%s", s.URL(), l.ID, what)
}

func TestARestoredLogIsReadAfresh(t *testing.T) {
	r := newRig(t)
	r.run(task("ci/kept", "exit", "0"), commands.StageFinished)
	taken, err := r.client.Backup(t.Context())
	must(t, err)
	from, err := backup.Open(taken)
	must(t, err)
	restored := controllertest.Options(t)
	_, err = maintenance.Restore(t.Context(), restored.Dir, from, restored.Log)
	must(t, err)

	r.run(task("ci/lost", "exit", "0"), commands.StageFinished)
	s := r.serve()
	await(t, s, "both pods show", hasPods("kept", "lost"))
	r.controller.Stop()

	// The restored log is the longer one by the time that the server finds it.
	other := &rig{TB: t}
	other.start(restored)
	_, err = other.client.Resume(t.Context(), client.WriteOptions{})
	must(t, err)
	other.run(task("ci/a", "exit", "0"), commands.StageFinished)
	other.run(task("ci/b", "exit", "0"), commands.StageFinished)
	r.dir.Store(&restored.Dir)

	now := await(t, s, "the restored log shows", hasPods("kept", "a", "b"))
	if notices := now.status.Notices; len(notices) != 1 || !strings.Contains(notices[0], "afresh") {
		t.Errorf("the notices are %q", notices)
	}
}

func TestAShorterLogIsReadAfresh(t *testing.T) {
	r := newRig(t)
	r.run(task("ci/lost", "exit", "0"), commands.StageFinished)
	s := r.serve()
	r.controller.Stop()
	r.start(controllertest.Options(t))
	await(t, s, "the empty log shows", hasPods())
	r.run(task("shop/web"), commands.StageRunning)
	await(t, s, "its first pod shows", hasPods("web"))
}

func TestArchivesAreReadAndAMissingOneIsToldOf(t *testing.T) {
	r := newRig(t)
	r.remove(r.run(task("ci/old", "exit", "0"), commands.StageFinished))
	r.run(task("shop/web"), commands.StageRunning)
	const file = "first.jsonl.zst"
	size, err := r.client.LogSize(t.Context())
	must(t, err)
	testbed.Eventually(t, "the space is freed", func() bool {
		progress, err := r.client.RecordArchive(t.Context(), commands.Archive{File: file, Through: size.Last})
		must(t, err)
		return progress.Done
	})

	s := r.serve()
	now := await(t, s, "the archived pod shows", hasPods("old", "web"))
	told := fetch[story](t, laneURL(s, podsOf(now)[0], "story"))
	last := told.Entries[len(told.Entries)-1]
	if len(now.status.Notices) > 0 || !slices.Contains(last.Sentences, "Deleted; its name is free") {
		t.Errorf("the story ends with %q, and the notices are %q", last.Sentences, now.status.Notices)
	}

	r.controller.Stop()
	must(t, os.RemoveAll(filepath.Join(r.dir.Load().Store(), "jetstream", "CTL", "streams", objects.StreamOf(store.Bucket))))
	options := controllertest.Options(t)
	options.Dir = *r.dir.Load()
	r.start(options)
	now = await(t, r.serve(), "the pod that is left shows", hasPods("web"))
	if notices := now.status.Notices; len(notices) != 1 || !strings.Contains(notices[0], file) {
		t.Errorf("the notices are %q", notices)
	}
}
