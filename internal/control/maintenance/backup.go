package maintenance

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"filippo.io/age"
	"github.com/nats-io/nats.go"

	"github.com/cellactor/cellactor/actors"
	"github.com/cellactor/cellactor/commands"
	"github.com/cellactor/cellactor/events"
	"github.com/cellactor/cellactor/internal/api/protocol"
	"github.com/cellactor/cellactor/internal/control/filestore"
	"github.com/cellactor/cellactor/internal/control/readmodel"
	"github.com/cellactor/cellactor/internal/control/recovery"
	"github.com/cellactor/cellactor/internal/control/registry"
	"github.com/cellactor/cellactor/internal/control/vault"
	"github.com/cellactor/cellactor/internal/engine/reactor"
	"github.com/cellactor/cellactor/internal/history/archive/store"
	"github.com/cellactor/cellactor/internal/history/backup"
	"github.com/cellactor/cellactor/internal/system/datadir"
	"github.com/cellactor/cellactor/internal/system/disk"
	"github.com/cellactor/cellactor/internal/system/objects"
	"github.com/cellactor/cellactor/internal/system/streams"
)

const (
	backupPart = 512 << 10
	// backupIdle is how long a backup waits for its reader to come back.
	backupIdle = 30 * time.Second
)

// backedUp has the log first, so that all that it names is in the streams that follow.
var backedUp = []string{events.Stream, vault.Stream, objects.StreamOf(store.Bucket), filestore.TreeStream}

// Backups hands out one backup at a time. The backup waits in a file with no name,
// since the server gives up a snapshot whose reader is slow.
type Backups struct {
	// Life ends when the controller stops.
	Life context.Context
	Dir  datadir.Dir
	// SecretsKey is the path of the vault's key.
	SecretsKey string
	Conn       *nats.Conn
	Archives   *store.Store
	Vault      *vault.Vault
	Files      *filestore.Store
	Registry   *registry.Registry
	Store      *readmodel.Store
	System     *actors.System

	// removals is held for writing while the snapshots are taken, so that the values
	// which the log's snapshot names are still there for the next.
	removals sync.RWMutex

	mu        sync.Mutex
	recipient string
	file      *os.File
	idle      *time.Timer
	// written says that the file is whole or has failed, and read that its end has been handed out.
	written, read bool
	err           error
	lacks         []string
}

// Backup starts a backup, and answers at once. Once that is written, it gives the part that is asked for.
func (b *Backups) Backup(part commands.BackupPart, origin reactor.Origin) (commands.Reply, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if part.Recipient != b.recipient || b.file == nil {
		if err := b.beginBackup(part, origin); err != nil {
			return commands.Reply{}, err
		}
	}
	b.idle.Reset(backupIdle)
	switch {
	case !b.written:
		return commands.Reply{}, commands.Refuse(commands.Unavailable, "the backup is being taken; try again")
	case b.err != nil:
		b.read = true
		return commands.Reply{}, b.err
	}
	data, err := io.ReadAll(io.NewSectionReader(b.file, int64(part.Part)*backupPart, backupPart))
	b.read = len(data) == 0
	reply := commands.Reply{Data: data}
	if part.Part == 0 {
		reply.Warnings = b.lacks
	}
	return reply, err
}

func (b *Backups) beginBackup(part commands.BackupPart, origin reactor.Origin) error {
	recipient, err := age.ParseX25519Recipient(part.Recipient)
	switch {
	case err != nil:
		return commands.RefuseField("recipient", "is not an age public key")
	case part.Part != 0:
		return commands.Refuse(commands.Conflict, "the controller no longer has that backup, as it has restarted or waited over %s; take another",
			backupIdle)
	case b.file != nil && !b.read:
		return commands.Refuse(commands.Unavailable, "another backup is being taken; try again")
	case b.file != nil:
		b.file.Close()
	}
	file, err := os.CreateTemp(string(b.Dir), "backup-")
	b.file = nil
	if err != nil {
		return err
	}
	b.recipient, b.file, b.written, b.read = part.Recipient, file, false, false
	b.idle = time.AfterFunc(backupIdle, func() {
		b.mu.Lock()
		defer b.mu.Unlock()
		file.Close()
		if b.file == file {
			b.file = nil
		}
	})
	go func() {
		err := cmp.Or(os.Remove(file.Name()), b.writeBackup(disk.Sparing(file, string(b.Dir)), recipient, origin))
		lacks, checkErr := b.lostFromStore(b.Life)
		b.mu.Lock()
		defer b.mu.Unlock()
		if b.file == file {
			b.written, b.lacks, b.err = true, lacks, cmp.Or(err, checkErr)
		}
	}()
	return nil
}

func (b *Backups) writeBackup(file io.Writer, recipient age.Recipient, origin reactor.Origin) error {
	if _, err := ask(b.Life, b.System, protocol.RecordBackup{}, origin); err != nil {
		return err
	}
	head := backup.Head{TakenAt: time.Now().UTC(), Keys: map[string][]byte{}, Streams: backedUp}
	if b.Files.IsShut() { // A damaged file store must not stand in the way of a backup.
		head.Streams = slices.DeleteFunc(slices.Clone(backedUp), filestore.HasStream)
	}
	for name, path := range keyFiles(b.Dir) {
		if path == b.Dir.SecretsKey() {
			path = b.SecretsKey
		}
		var err error
		if head.Keys[name], err = os.ReadFile(path); err != nil {
			return err
		}
	}
	encrypted, err := age.Encrypt(file, recipient)
	if err != nil {
		return err
	}
	b.removals.Lock()
	defer b.removals.Unlock()
	if err := backup.Write(b.Life, b.Conn, head, encrypted); err != nil {
		return err
	}
	return encrypted.Close()
}

// keyFiles gives their paths by their names in a backup.
func keyFiles(dir datadir.Dir) map[string]string {
	paths := map[string]string{}
	for _, path := range []string{dir.AdminKey(), dir.JoinKey(), dir.SecretsKey(), dir.AuthorityKey(), dir.CA()} {
		paths[filepath.Base(path)] = path
	}
	return paths
}

// Remove takes something from a stream, but not in the middle of a backup.
func (b *Backups) Remove(do func() error) error {
	b.removals.RLock()
	defer b.removals.RUnlock()
	return do()
}

// lostFromStore names what the log refers to and the store cannot give, up to a number that fits in a reply.
func (b *Backups) lostFromStore(ctx context.Context) (lost []string, err error) {
	const maxNamed = 100
	for _, span := range spansOf(b.Registry) {
		err := b.Archives.Check(ctx, span)
		if streams.IsRetryable(err) {
			return nil, err
		}
		if err != nil {
			lost = append(lost, "the archive "+span.File)
		}
	}
	keys, err := recovery.LostValues(ctx, b.Store, b.Vault)
	for _, key := range keys {
		lost = append(lost, "the values of "+key.String())
	}
	if len(lost) > maxNamed {
		lost = append(lost[:maxNamed], fmt.Sprintf("%d more", len(lost)-maxNamed))
	}
	return lost, err
}
