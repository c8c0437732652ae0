package controller

import (
	"cmp"
	"errors"
	"io"
	"os"
	"path/filepath"
	"sync"
	"time"

	"filippo.io/age"

	"github.com/cellactor/cellactor/commands"
	"github.com/cellactor/cellactor/events"
	"github.com/cellactor/cellactor/internal/backup"
	"github.com/cellactor/cellactor/internal/datadir"
	"github.com/cellactor/cellactor/internal/durable"
	"github.com/cellactor/cellactor/internal/protocol"
	"github.com/cellactor/cellactor/internal/reactor"
	"github.com/cellactor/cellactor/internal/vault"
)

const (
	backupPart = 512 << 10
	// backupIdle is how long a backup waits for its reader to come back.
	backupIdle = 30 * time.Second
)

// backingUp is the backup that is being handed out. It waits in a file with no name,
// since the server gives up a snapshot whose reader is slow.
type backingUp struct {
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
}

// Backup implements gateway.Cluster.
func (c *Controller) Backup(part commands.BackupPart, origin reactor.Origin) ([]byte, error) {
	b := &c.backingUp
	b.mu.Lock()
	defer b.mu.Unlock()
	if part.Recipient != b.recipient || b.file == nil {
		if err := c.beginBackup(part, origin); err != nil {
			return nil, err
		}
	}
	b.idle.Reset(backupIdle)
	switch {
	case !b.written:
		return nil, commands.Refuse(commands.Unavailable, "the backup is being taken; try again")
	case b.err != nil:
		b.read = true
		return nil, b.err
	}
	data, err := io.ReadAll(io.NewSectionReader(b.file, int64(part.Part)*backupPart, backupPart))
	b.read = len(data) == 0
	return data, err
}

func (c *Controller) beginBackup(part commands.BackupPart, origin reactor.Origin) error {
	b := &c.backingUp
	recipient, err := age.ParseX25519Recipient(part.Recipient)
	switch {
	case err != nil:
		return commands.RefuseField("recipient", "is not an age public key")
	case part.Part != 0:
		return commands.Refuse(commands.Conflict, "the controller no longer has that backup, as it has restarted or waited over %s; take another", backupIdle)
	case b.file != nil && !b.read:
		return commands.Refuse(commands.Unavailable, "another backup is being taken; try again")
	case b.file != nil:
		b.file.Close()
	}
	file, err := os.CreateTemp(string(c.Dir), "backup-")
	if b.file = nil; err != nil {
		return err
	}
	b.recipient, b.file, b.written, b.read = part.Recipient, file, false, false
	b.idle = time.AfterFunc(backupIdle, func() {
		b.mu.Lock()
		defer b.mu.Unlock()
		if file.Close(); b.file == file {
			b.file = nil
		}
	})
	go func() {
		err := cmp.Or(os.Remove(file.Name()), c.writeBackup(sparing{file, c}, recipient, origin))
		b.mu.Lock()
		defer b.mu.Unlock()
		if b.file == file {
			b.written, b.err = true, err
		}
	}()
	return nil
}

func (c *Controller) writeBackup(file io.Writer, recipient age.Recipient, origin reactor.Origin) error {
	if _, err := c.ask(protocol.RecordBackup{}, origin); err != nil {
		return err
	}
	head := backup.Head{TakenAt: time.Now().UTC(), Keys: map[string][]byte{}, Streams: []string{events.Stream, vault.Stream}}
	for name, path := range keyFiles(c.Dir) {
		if path == c.Dir.SecretsKey() {
			path = c.secretsKey()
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
	c.backingUp.removals.Lock()
	defer c.backingUp.removals.Unlock()
	if err := backup.Write(c.life, c.conn, head, encrypted); err != nil {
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

// sparing leaves the log its room on the disk.
type sparing struct {
	io.Writer
	controller *Controller
}

func (s sparing) Write(data []byte) (int, error) {
	if room, err := durable.Room(string(s.controller.Dir)); err == nil && room < podReserve {
		return 0, errors.New("the disk of the log has no room for the backup to wait in")
	}
	return s.Writer.Write(data)
}

// remove takes something from a stream, but not in the middle of a backup.
func (c *Controller) remove(do func() error) error {
	c.backingUp.removals.RLock()
	defer c.backingUp.removals.RUnlock()
	return do()
}
