package client

import (
	"context"
	"errors"
	"io"

	"filippo.io/age"

	"github.com/cellactor/cellactor/commands"
)

// RecordArchive tells the controller of an archive that is safely written, so that it frees the
// space. It returns at once, and is to be repeated until the answer is Done.
func (c *Client) RecordArchive(ctx context.Context, written commands.Archive) (commands.Archiving, error) {
	reply, err := command(ctx, c, commands.RecordArchive, written, WriteOptions{})
	if err != nil {
		return commands.Archiving{}, err
	}
	if reply.Archiving == nil {
		return commands.Archiving{}, errors.New("the controller did not say how far it is")
	}
	return *reply.Archiving, nil
}

// Backup gives a backup of the log, the secrets and the keys, to be read at once. It is not
// encrypted, though it was on its way.
func (c *Client) Backup(ctx context.Context) (io.Reader, error) {
	identity, err := age.GenerateX25519Identity()
	if err != nil {
		return nil, err
	}
	parts := &backupParts{ctx: ctx, client: c, next: commands.BackupPart{Recipient: identity.Recipient().String()}}
	if err := parts.fetch(); err != nil {
		return nil, err
	}
	return age.Decrypt(parts, identity)
}

type backupParts struct {
	ctx    context.Context
	client *Client
	next   commands.BackupPart
	unread []byte
}

func (p *backupParts) fetch() error {
	reply, err := command(p.ctx, p.client, commands.ReadBackup, p.next, WriteOptions{})
	if p.unread = reply.Data; err == nil && len(p.unread) == 0 {
		return io.EOF
	}
	if err == nil {
		p.next.Part++
	}
	return err
}

func (p *backupParts) Read(into []byte) (int, error) {
	if len(p.unread) == 0 {
		if err := p.fetch(); err != nil {
			return 0, err
		}
	}
	n := copy(into, p.unread)
	p.unread = p.unread[n:]
	return n, nil
}

// Resume ends the pause after a restore. The reply has the differences between the log
// and the world, which a dry run only finds.
func (c *Client) Resume(ctx context.Context, options WriteOptions) (commands.Reply, error) {
	return command(ctx, c, commands.Resume, struct{}{}, options)
}
