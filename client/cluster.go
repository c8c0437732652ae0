package client

import (
	"context"
	"io"

	"filippo.io/age"

	"github.com/cellactor/cellactor/commands"
)

// A Backup is read once, as a stream.
type Backup struct {
	io.Reader
	// Lacks names the archives and values that are missing from it, because the store has lost them.
	Lacks []string
}

// Backup gives a backup of the log, its archives, the secrets and the keys. Read it without delay. It
// is encrypted in transit, but the reader gives it in the clear.
func (c *Client) Backup(ctx context.Context) (*Backup, error) {
	identity, err := age.GenerateX25519Identity()
	if err != nil {
		return nil, err
	}
	parts := &backupParts{ctx: ctx, client: c, next: commands.BackupPart{Recipient: identity.Recipient().String()}}
	if err := parts.fetch(); err != nil {
		return nil, err
	}
	plain, err := age.Decrypt(parts, identity)
	if err != nil {
		return nil, err
	}
	return &Backup{Reader: plain, Lacks: parts.lacks}, nil
}

type backupParts struct {
	ctx    context.Context
	client *Client
	next   commands.BackupPart
	unread []byte
	lacks  []string
}

func (p *backupParts) fetch() error {
	reply, err := command(p.ctx, p.client, commands.ReadBackup, p.next, WriteOptions{})
	p.unread = reply.Data
	p.lacks = append(p.lacks, reply.Warnings...)
	if err == nil && len(p.unread) == 0 {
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

// Resume ends the pause after a restore. The reply lists the differences between the log and the machines. A dry run only lists them.
func (c *Client) Resume(ctx context.Context, options WriteOptions) (commands.Reply, error) {
	return command(ctx, c, commands.Resume, struct{}{}, options)
}
