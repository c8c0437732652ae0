package controller_test

import (
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/cellactor/cellactor/client"
	"github.com/cellactor/cellactor/commands"
	"github.com/cellactor/cellactor/eventlog"
	"github.com/cellactor/cellactor/events"
	"github.com/cellactor/cellactor/internal/control/natsserver/natstest"
	"github.com/cellactor/cellactor/internal/control/registry"
	"github.com/cellactor/cellactor/internal/dev/testbed"
	"github.com/cellactor/cellactor/internal/history/archive"
	"github.com/cellactor/cellactor/internal/history/audit"
	"github.com/cellactor/cellactor/internal/history/audit/audittest"
	"github.com/cellactor/cellactor/internal/history/checkpoint"
)

func (r *rig) history() archive.Joined {
	return archive.Joined{Stream: r.client, Remote: r.client}
}

func (r *rig) verify(earlier ...checkpoint.Checkpoint) checkpoint.Checkpoint {
	r.Helper()
	archives, err := r.history().Archives(r.Context())
	testbed.Must(r, err)
	end, err := audit.Log{History: r.history(), Stream: r.client, Archives: archives}.Verify(r.Context(), earlier)
	testbed.Must(r, err)
	return end
}

// writeArchive gives the request of a user who has written the file too, and so knows its digest.
func (r *rig) writeArchive() commands.Archive {
	archives, err := r.history().Archives(r.Context())
	testbed.Must(r, err)
	var last checkpoint.Checkpoint
	for _, entry := range archives {
		last, _ = checkpoint.EndOf(entry.ArchiveWritten)
	}
	written := audittest.WriteArchive(r, r.TempDir(), last, r.client.Records(r.Context(), client.LogOptions{After: last.Seq}))
	return commands.Archive{File: written.File, From: written.From, Through: written.Through, Digest: written.Digest}
}

func (r *rig) free(written commands.Archive) (job commands.Archiving, err error) {
	testbed.Eventually(r, "the archive's space is freed", func() bool {
		job, err = r.client.RecordArchive(r.Context(), written)
		return err != nil || job.Done
	})
	return job, err
}

func (r *rig) archive() commands.Archiving {
	r.Helper()
	job, err := r.free(commands.Archive{Through: r.logLength()})
	testbed.Must(r, err)
	return job
}

// inStream gives the types of a pod's events that the stream has.
func (r *rig) inStream(name string) string {
	var types []string
	for _, commit := range r.commits() {
		for _, event := range commit.Events {
			if commit.Name == name {
				types = append(types, events.TypeOf(event))
			}
		}
	}
	return strings.Join(types, " ")
}

func (r *rig) runAndDelete(manifest string, headers ...string) commands.Reply {
	created := r.accept(commands.CreatePod, manifest, headers...)
	r.await(created, commands.StageFinished)
	r.accept(commands.DeletePod, "name: "+created.Name)
	return created
}

func TestAnArchivedPodIsStillNotRunTwice(t *testing.T) {
	r := start(t)
	const withUID = "name: once, uid: 6f1c1d0e-5a54-4c0b-9d0a-0c8f4e7a1b11"
	first := r.runAndDelete(manifest(withUID, "Never", "echo"), commands.HeaderMessageID, "first")
	web := r.accept(commands.CreatePod, service("web"))
	r.await(web, commands.StageRunning)
	before, whole := r.verify(), r.inStream("web")

	if job := r.archive(); job.Dropped == 0 || job.BytesAfter >= job.BytesBefore ||
		r.inStream("once") != "Archived" || r.inStream("web") != whole {
		t.Fatalf("%+v left of the deleted pod %q, and of the running one %q", job, r.inStream("once"), r.inStream("web"))
	}
	for range 2 {
		if again := r.accept(commands.CreatePod, manifest(withUID, "Never", "echo"), commands.HeaderMessageID, "first"); again.Seq != first.Seq {
			t.Errorf("a repeat is answered with %+v, want %+v", again, first)
		}
		r.refuse(commands.AlreadyExists, commands.CreatePod, manifest(withUID, "Never", "echo"))
		r.restart()
	}
	r.runAndDelete(job("once"))
	r.archive()
	r.refuse(commands.AlreadyExists, commands.CreatePod, manifest(withUID, "Never", "echo"))
	r.verify(before)

	for _, err := range r.client.Log(r.Context(), client.LogOptions{After: 1, Whole: true}) {
		if !errors.Is(err, client.ErrGap) {
			t.Errorf("a reader who was overtaken gets %v", err)
		}
		break
	}
}

func TestNoSpaceIsFreedForAnArchiveThatIsNotOfTheLog(t *testing.T) {
	r := start(t)
	r.runAndDelete(job("job"))
	written, length := r.writeArchive(), len(r.commits())
	for says, spoil := range map[string]func(*commands.Archive){
		"digest":        func(a *commands.Archive) { a.Through-- },
		"log ends with": func(a *commands.Archive) { a.Through++ },
		"must start at": func(a *commands.Archive) { a.From++ },
		"directory":     func(a *commands.Archive) { a.File = "../x" },
	} {
		spoiled := written
		spoil(&spoiled)
		if _, err := r.free(spoiled); err == nil || !strings.Contains(err.Error(), says) || len(r.commits()) != length {
			t.Errorf("got %v, want %q", err, says)
		}
	}
}

// oldTombstones leaves a log as a crash a week ago did: with the tombstones of two pods committed,
// and the purge of one cut short. Its archive is a file in the data directory.
func oldTombstones(t *testing.T) func(*setup) {
	return func(o *setup) {
		server := natstest.Start(t, o.Dir.Store())
		defer server.Stop()
		log, err := eventlog.Open(t.Context(), server.JS, 1)
		testbed.Must(t, err)
		last := map[events.Key]events.Commit{}
		commit := func(key events.Key, event events.Event) {
			data, _ := events.Commit{
				Format: events.Format, Kind: key.Kind, Namespace: key.Namespace, Name: key.Name, Prev: last[key].Seq, Version: last[key].Version + 1,
				Time: time.Now().Add(-registry.TombstoneLifetime), Events: events.List{event},
			}.Encode()
			_, err := log.Append(t.Context(), eventlog.Entry{Key: key, Prev: last[key].Seq, Data: data})
			testbed.Must(t, err)
		}
		testbed.Must(t, errors.Join(audittest.Live(t.Context(), log, "old", last), audittest.Live(t.Context(), log, "reused", last)))
		written := audittest.WriteArchive(t, o.Dir.Archives(), checkpoint.Checkpoint{},
			audittest.Of(t, log).Records(t.Context(), client.LogOptions{}))
		commit(events.ClusterKey, written)
		commit(events.PodKey("default", "old"), events.Archived{})
		commit(events.PodKey("default", "reused"), events.Archived{})
		testbed.Must(t, log.Purge(t.Context(), events.PodKey("default", "old"), 10))
	}
}

func TestAStubGoesAfterAWeekAndItsNameCanBeUsedOnEitherSideOfThat(t *testing.T) {
	r := start(t, oldTombstones(t))
	r.await(r.accept(commands.CreatePod, job("reused")), commands.StageFinished)
	r.archive()
	if r.inStream("old") != "" {
		t.Fatalf("the stream still has %q", r.inStream("old"))
	}
	r.await(r.accept(commands.CreatePod, job("old")), commands.StageFinished)
	r.verify()

	// A purge that was decided before the name was used again may land after that.
	r.client.Close()
	r.controller.Stop()
	server := natstest.Start(t, r.options.Dir.Store())
	log, err := eventlog.Open(t.Context(), server.JS, 1)
	testbed.Must(t, errors.Join(err, log.Purge(t.Context(), events.PodKey("default", "reused"), 43)))
	server.Stop()
	r.up()
	r.accept(commands.DeletePod, "name: old")
	r.accept(commands.DeletePod, "name: reused")
	r.verify()
}
