package maintenance

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"os"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"github.com/nats-io/nkeys"

	"github.com/cellactor/cellactor/eventlog"
	"github.com/cellactor/cellactor/events"
	"github.com/cellactor/cellactor/internal/control/natsserver"
	"github.com/cellactor/cellactor/internal/control/recovery"
	"github.com/cellactor/cellactor/internal/history/backup"
	"github.com/cellactor/cellactor/internal/system/datadir"
	"github.com/cellactor/cellactor/internal/system/durable"
)

// Restore gives a data directory that has no log the backup's, and the sequence of its last
// commit. The log is paused before it takes its place, so no crash leaves a log that is not paused.
func Restore(ctx context.Context, dir datadir.Dir, from *backup.Reader, log *slog.Logger) (last uint64, err error) {
	release, err := dir.Acquire(ctx, false)
	if err != nil {
		return 0, err
	}
	defer release()
	if err := checkVacant(dir, from.Keys); err != nil {
		return 0, err
	}
	staging := dir.Store() + ".restoring"
	if err := os.RemoveAll(staging); err != nil {
		return 0, err
	}
	defer os.RemoveAll(staging)
	if last, err = stage(ctx, staging, from, log, func(*nats.Conn) error { return nil }); err != nil {
		return 0, err
	}
	if err := durable.SyncTree(staging); err != nil {
		return 0, err
	}
	for name, path := range keyFiles(dir) {
		if err := durable.WriteFile(path, from.Keys[name]); err != nil {
			return 0, err
		}
	}
	return last, cmp.Or(os.RemoveAll(dir.Seen()), durable.Rename(staging, dir.Store()))
}

// checkVacant keeps a restore from replacing anything.
func checkVacant(dir datadir.Dir, keys map[string][]byte) error {
	if _, err := os.Lstat(dir.Store()); !errors.Is(err, fs.ErrNotExist) {
		return fmt.Errorf("%s has a log already; move %s away, or pass another --data-dir", dir, dir.Store())
	}
	for name, path := range keyFiles(dir) {
		switch key, err := os.ReadFile(path); {
		case len(keys[name]) == 0:
			return fmt.Errorf("it lacks the key %s", name)
		case errors.Is(err, fs.ErrNotExist):
		case err != nil:
			return err
		case !bytes.Equal(key, keys[name]):
			return fmt.Errorf("%s is not the key in the backup; move it away, or pass another --data-dir", path)
		}
	}
	return nil
}

// stage restores and pauses the log in a store of its own, and calls then with a connection to that store.
func stage(ctx context.Context, store string, from *backup.Reader, log *slog.Logger, then func(*nats.Conn) error) (uint64, error) {
	nobody, err := nkeys.CreateUser()
	if err != nil {
		return 0, err
	}
	adminKey, err := nobody.PublicKey()
	if err != nil {
		return 0, err
	}
	// The server would sync each message that it restores.
	server, err := natsserver.Start(natsserver.Options{Listen: "127.0.0.1:0", StoreDir: store, Unsynced: true, AdminKey: adminKey, Log: log})
	if err != nil {
		return 0, err
	}
	defer server.Stop()
	conn, err := server.Connect()
	if err != nil {
		return 0, err
	}
	defer conn.Close()
	if err := from.RestoreStreams(ctx, conn, 1); err != nil {
		return 0, err
	}
	js, err := jetstream.New(conn)
	if err != nil {
		return 0, err
	}
	restored, err := eventlog.Open(ctx, js, 1)
	if err != nil {
		return 0, err
	}
	paused, err := recovery.Pause(ctx, restored, events.Restored{TakenAt: from.TakenAt})
	if err != nil {
		return 0, err
	}
	return paused - 1, then(conn)
}
