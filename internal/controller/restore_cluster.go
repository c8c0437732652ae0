package controller

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/cellactor/cellactor/events"
	"github.com/cellactor/cellactor/internal/backoff"
	"github.com/cellactor/cellactor/internal/backup"
	"github.com/cellactor/cellactor/internal/datadir"
	"github.com/cellactor/cellactor/internal/durable"
	"github.com/cellactor/cellactor/internal/lease"
	"github.com/cellactor/cellactor/internal/vault"
)

// RestoreIntoCluster is Restore for a NATS cluster that has no commit. The data directory keeps
// the keys by which the servers know it, and gets the backup's others. The notes say what the user must do next.
func RestoreIntoCluster(ctx context.Context, dir datadir.Dir, servers string, from *backup.Reader, log *slog.Logger) (last uint64, notes []string, err error) {
	c := &Controller{Options: Options{Dir: dir, Log: log}}
	defer c.Stop()
	if err := c.lock(ctx); err != nil {
		return 0, nil, err
	}
	c.NATS = servers
	if err := patiently(ctx, c.startBus); err != nil {
		return 0, nil, err
	}
	if err := patiently(ctx, c.clearEmptyCluster); err != nil {
		return 0, nil, err
	}
	staging := dir.Store() + ".restoring"
	if err := os.RemoveAll(staging); err != nil {
		return 0, nil, err
	}
	defer os.RemoveAll(staging)
	last, err = stage(ctx, staging, from, log, func(staged *nats.Conn) (err error) {
		if notes, err = takeKeys(dir, from.Keys); err != nil {
			return err
		}
		// The log comes last, and is paused already, so no crash leaves a cluster that would act on it.
		return backup.Copy(ctx, staged, c.conn, c.bus.Replicas(), vault.Stream, events.Stream)
	})
	if err == nil {
		err = c.awaitReplicas(ctx)
	}
	if err != nil {
		return 0, nil, err
	}
	return last, notes, errors.Join(os.RemoveAll(dir.Seen()), durable.WriteFile(dir.Servers(), []byte(servers+"\n")), c.noteAddress())
}

// patiently is for servers that have only just been started.
func patiently(ctx context.Context, step func(context.Context) error) error {
	const formsWithin = 30 * time.Second
	for until := time.Now().Add(formsWithin); ; {
		if err := step(ctx); !MayPass(err) || time.Now().After(until) || !backoff.Sleep(ctx, time.Second) {
			return err
		}
	}
}

// awaitReplicas waits for the other servers to copy what one has been given.
func (c *Controller) awaitReplicas(ctx context.Context) error {
	isBehind := func(peer *jetstream.PeerInfo) bool { return !peer.Current || peer.Lag > 0 }
	for _, name := range []string{vault.Stream, events.Stream} {
		for {
			stream, err := c.js.Stream(ctx, name)
			if err != nil && !MayPass(err) {
				return err
			}
			if err == nil && len(stream.CachedInfo().Cluster.Replicas) > 0 && !slices.ContainsFunc(stream.CachedInfo().Cluster.Replicas, isBehind) {
				break
			}
			if !backoff.Sleep(ctx, 200*time.Millisecond) {
				return ctx.Err()
			}
		}
	}
	return nil
}

// clearEmptyCluster removes what a first up, or a restore that was cut short, has left.
func (c *Controller) clearEmptyCluster(ctx context.Context) error {
	switch stream, err := c.js.Stream(ctx, events.Stream); {
	case errors.Is(err, jetstream.ErrStreamNotFound):
	case err != nil:
		return fmt.Errorf("look for a log at %s: %w", c.NATS, err)
	case stream.CachedInfo().State.LastSeq > 0:
		return fmt.Errorf("the cluster at %s has a log already; stop its controllers and servers, and move the servers' stores away", c.NATS)
	}
	// A controller that loses the lease's stream starts afresh.
	for _, name := range []string{lease.Stream, events.Stream, vault.Stream} {
		if err := c.js.DeleteStream(ctx, name); err != nil && !errors.Is(err, jetstream.ErrStreamNotFound) {
			return err
		}
	}
	return nil
}

func takeKeys(dir datadir.Dir, backedUp map[string][]byte) (notes []string, err error) {
	differs := func(path string) bool {
		own, _ := os.ReadFile(path) // One that is missing differs.
		return !bytes.Equal(own, backedUp[filepath.Base(path)])
	}
	for _, path := range []string{dir.SecretsKey(), dir.JoinKey()} {
		key := backedUp[filepath.Base(path)]
		if len(key) == 0 {
			return nil, fmt.Errorf("it lacks the key %s", filepath.Base(path))
		}
		if !differs(path) {
			continue
		}
		if err := os.Rename(path, path+".replaced"); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return nil, err
		}
		if err := durable.WriteFile(path, key); err != nil {
			return nil, err
		}
		notes = append(notes, path+" is now the backup's; copy it to the other controllers")
	}
	if differs(dir.AuthorityKey()) {
		notes = append(notes, "the servers' certificates are from another authority than the backup's, so its hosts and cells cannot connect; to keep those, run cluster-config with the backup's data directory")
	}
	return notes, nil
}
