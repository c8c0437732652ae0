package controller_test

import (
	"context"
	"errors"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/cellactor/cellactor/commands"
	"github.com/cellactor/cellactor/eventlog"
	"github.com/cellactor/cellactor/events"
	"github.com/cellactor/cellactor/internal/control/controller"
	"github.com/cellactor/cellactor/internal/control/controller/controllertest"
	"github.com/cellactor/cellactor/internal/control/natsserver/natstest"
	"github.com/cellactor/cellactor/internal/control/vault"
	"github.com/cellactor/cellactor/internal/dev/testbed"
	"github.com/cellactor/cellactor/internal/system/datadir"
)

func wantRefusal(t *testing.T, options controller.Options, says string) {
	t.Helper()
	c, err := controllertest.Try(t, options)
	if err == nil {
		c.Stop()
	}
	if err == nil || !strings.Contains(err.Error(), says) {
		t.Errorf("got %v, want %q", err, says)
	}
}

func TestServersThatDoNotSyncAreRefused(t *testing.T) {
	t.Parallel()
	cluster := controllertest.StartCluster(t, func(settings *server.Options) { settings.SyncAlways = settings.ServerName != "nats-2" })
	wantRefusal(t, cluster.Options, "nats-2 acknowledges writes before they are on disk")
}

func TestStreamsThatCouldLoseHistoryAreRefused(t *testing.T) {
	t.Parallel()
	cluster := controllertest.StartCluster(t, nil)
	controllertest.Run(t, cluster.Options).Stop()
	js := cluster.JetStream()
	for _, c := range []struct {
		stream, says string
		spoil        func(*jetstream.StreamConfig)
	}{
		{events.Stream, "max_age, max_msgs_per_subject;", func(c *jetstream.StreamConfig) { c.MaxAge, c.MaxMsgsPerSubject = time.Hour, 100 }},
		{vault.Stream, "max_bytes;", func(c *jetstream.StreamConfig) { c.MaxBytes = 1 << 20 }},
		{events.Stream, "num_replicas;", func(c *jetstream.StreamConfig) { c.Replicas = 1 }},
	} {
		stream, err := js.Stream(t.Context(), c.stream)
		testbed.Must(t, err)
		sound, spoiled := stream.CachedInfo().Config, stream.CachedInfo().Config
		c.spoil(&spoiled)
		if sound.Replicas != 3 {
			t.Errorf("%s has %d replicas", c.stream, sound.Replicas)
		}
		_, err = js.UpdateStream(t.Context(), spoiled)
		testbed.Must(t, err)
		wantRefusal(t, cluster.Options, c.stream+": its settings could lose history: "+c.says)
		if spoiled.Replicas == sound.Replicas {
			_, err = js.UpdateStream(t.Context(), sound)
			testbed.Must(t, err)
		}
	}
}

func TestAControllerWithOtherKeysIsRefused(t *testing.T) {
	t.Parallel()
	cluster := controllertest.StartCluster(t, nil)
	controllertest.Run(t, cluster.Options)
	for file, says := range map[string]string{
		"secrets.key": "another key of the secrets", "join.key": "another join key", "system.nk": "do not know this data directory's keys",
		"controller.nk": "has no keys for a NATS cluster", "ca.key": "certificate",
	} {
		options := cluster.Options
		options.Dir = datadir.Dir(t.TempDir())
		testbed.Must(t, os.CopyFS(options.Dir.Keys(), os.DirFS(cluster.Options.Dir.Keys())))
		testbed.Must(t, os.Remove(filepath.Join(options.Dir.Keys(), file)))
		wantRefusal(t, options, says)
	}
}

// A store is damaged by purging from it, which is what a server makes of a block that it cannot read.
func TestNothingIsDoneWithADamagedLog(t *testing.T) {
	for says, lose := range map[string]func(r *rig, older string){
		"is missing, and no archive has taken it": func(r *rig, _ string) {
			server := natstest.Start(r, r.options.Dir.Store())
			log, err := eventlog.Open(r.Context(), server.JS, 1)
			testbed.Must(r, err)
			testbed.Must(r, log.Purge(r.Context(), events.PodKey("default", "lost"), math.MaxInt32))
			server.Stop()
		},
		"and has been seen to reach commit": func(r *rig, older string) {
			testbed.Must(r, errors.Join(os.RemoveAll(r.options.Dir.Store()), os.Rename(older, r.options.Dir.Store())))
		},
	} {
		t.Run(says, func(t *testing.T) {
			r, older := start(t), filepath.Join(t.TempDir(), "store")
			kept := r.accept(commands.CreatePod, job("kept"))
			r.await(kept, commands.StageFinished)
			r.controller.Stop()
			testbed.Must(t, os.CopyFS(older, os.DirFS(r.options.Dir.Store())))
			r.up()
			r.await(r.accept(commands.CreatePod, job("lost")), commands.StageFinished)
			r.accept(commands.ApplyConfigMap, inNamespace("ConfigMap", "default"))
			r.controller.Stop()
			lose(r, older)

			r.options.Intercept = func(controller.Outside) controller.Outside {
				t.Error("actors were started")
				return nil
			}
			wantRefusal(t, r.options.Options, says)
			r.options.Intercept, r.options.AcceptDamage = nil, true
			r.up()
			r.refuse(commands.Conflict, commands.CreatePod, job("next"))
			r.options.AcceptDamage = false
			r.restart()
			r.accept(commands.Resume, "{}")
			r.await(r.accept(commands.CreatePod, job("next")), commands.StageFinished)
			r.await(kept, commands.StageFinished)
			if restores := eventsOf[events.Restored](r, ""); len(restores) != 1 || !strings.Contains(restores[0].Damage, says) {
				t.Errorf("the log has %+v", restores)
			}
		})
	}
}

func TestALogFromBeforeItsLastRestoreIsDamaged(t *testing.T) {
	r, older := start(t), filepath.Join(t.TempDir(), "store")
	r.await(r.accept(commands.CreatePod, job("kept")), commands.StageFinished)
	r.controller.Stop()
	testbed.Must(t, os.CopyFS(older, os.DirFS(r.options.Dir.Store())))
	goBack := func() {
		r.controller.Stop()
		testbed.Must(t, errors.Join(os.RemoveAll(r.options.Dir.Store()), os.CopyFS(r.options.Dir.Store(), os.DirFS(older))))
	}
	r.up()
	r.await(r.accept(commands.CreatePod, job("lost")), commands.StageFinished)
	goBack()
	r.options.AcceptDamage = true
	r.up()
	goBack()
	r.options.AcceptDamage = false
	wantRefusal(t, r.options.Options, "it lacks the restore of")
}

func TestAStandbyRemembersHowFarTheLogReached(t *testing.T) {
	var cluster *controllertest.Cluster
	r := start(t, func(o *setup) {
		cluster = controllertest.StartCluster(t, nil)
		o.Options = cluster.Options
	})
	standby := cluster.Options
	standby.Dir = datadir.Dir(t.TempDir())
	testbed.Must(t, os.CopyFS(standby.Dir.Keys(), os.DirFS(cluster.Options.Dir.Keys())))
	ctx, stop := context.WithCancel(t.Context())
	stopped := make(chan struct{})
	go func() {
		defer close(stopped)
		for ctx.Err() == nil {
			if c, err := controller.Start(ctx, standby); err == nil {
				c.Stop()
			}
		}
	}()
	last := r.accept(commands.ApplyConfigMap, inNamespace("ConfigMap", "default")).Seq
	testbed.Eventually(t, "the standby has marked the commit", func() bool {
		seen, _ := os.ReadFile(standby.Dir.Seen())
		return strings.Contains(string(seen), fmt.Sprintf(`"seq":%d,`, last))
	})
	stop()
	<-stopped
	r.controller.Stop()
	log, err := cluster.JetStream().Stream(t.Context(), events.Stream)
	testbed.Must(t, err)
	testbed.Must(t, cluster.JetStream().DeleteStream(t.Context(), events.Stream))
	_, err = cluster.JetStream().CreateStream(t.Context(), log.CachedInfo().Config)
	testbed.Must(t, err)
	wantRefusal(t, standby, "has been seen to reach commit")
}
