package maintenance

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
	"github.com/cellactor/cellactor/internal/control/election"
	"github.com/cellactor/cellactor/internal/control/natsserver"
	"github.com/cellactor/cellactor/internal/control/natsserver/clusterconfig"
	"github.com/cellactor/cellactor/internal/engine/backoff"
	"github.com/cellactor/cellactor/internal/history/backup"
	"github.com/cellactor/cellactor/internal/system/datadir"
	"github.com/cellactor/cellactor/internal/system/durable"
	"github.com/cellactor/cellactor/internal/system/streams"
)

// RestoreIntoCluster is Restore for a NATS cluster that has no commit. The data directory keeps
// the keys by which the servers know it, and gets the backup's others. The notes say what the user must do next.
func RestoreIntoCluster(
	ctx context.Context, dir datadir.Dir, servers string, from *backup.Reader, log *slog.Logger,
) (last uint64, notes []string, err error) {
	release, err := dir.Acquire(ctx, false)
	if err != nil {
		return 0, nil, err
	}
	defer release()
	var bus *natsserver.Bus
	err = whileForming(ctx, func() (err error) {
		bus, _, err = clusterconfig.Dial(ctx, dir, servers, log)
		return err
	})
	if err != nil {
		return 0, nil, err
	}
	defer bus.Stop()
	conn, err := bus.Connect()
	if err != nil {
		return 0, nil, err
	}
	defer conn.Close()
	js, _ := jetstream.New(conn) // Only an option can fail.
	if err := whileForming(ctx, func() error { return clearEmptyCluster(ctx, js, servers) }); err != nil {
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
		logLast := slices.Clone(from.Streams)
		slices.Reverse(logLast)
		return backup.Copy(ctx, staged, conn, bus.Replicas(), logLast...)
	})
	if err == nil {
		err = awaitReplicas(ctx, js, from.Streams)
	}
	if err != nil {
		return 0, nil, err
	}
	return last, notes, errors.Join(os.RemoveAll(dir.Seen()), durable.WriteLine(dir.Servers(), servers),
		durable.WriteLine(dir.URL(), bus.URL()))
}

// whileForming repeats a step for servers that have only just been started.
func whileForming(ctx context.Context, step func() error) error {
	const formsWithin = 30 * time.Second
	for until := time.Now().Add(formsWithin); ; {
		if err := step(); !streams.IsRetryable(err) || time.Now().After(until) || !backoff.Sleep(ctx, time.Second) {
			return err
		}
	}
}

// awaitReplicas waits for the other servers to copy what one has been given.
func awaitReplicas(ctx context.Context, js jetstream.JetStream, names []string) error {
	isBehind := func(peer *jetstream.PeerInfo) bool { return !peer.Current || peer.Lag > 0 }
	for _, name := range names {
		for {
			stream, err := js.Stream(ctx, name)
			if err != nil && !streams.IsRetryable(err) {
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
func clearEmptyCluster(ctx context.Context, js jetstream.JetStream, servers string) error {
	switch stream, err := js.Stream(ctx, events.Stream); {
	case errors.Is(err, jetstream.ErrStreamNotFound):
	case err != nil:
		return fmt.Errorf("look for a log at %s: %w", servers, err)
	case stream.CachedInfo().State.LastSeq > 0:
		return fmt.Errorf("the cluster at %s has a log already; stop its controllers and servers, and move the servers' stores away", servers)
	}
	// A controller that loses the lease's stream starts afresh.
	for _, name := range append([]string{election.Stream}, backedUp...) {
		if err := js.DeleteStream(ctx, name); err != nil && !errors.Is(err, jetstream.ErrStreamNotFound) {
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
		notes = append(notes, "the servers' certificates are from another authority than the backup's, so its hosts and cells cannot connect; "+
			"to keep those, run cluster-config with the backup's data directory")
	}
	return notes, nil
}
