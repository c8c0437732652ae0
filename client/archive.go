package client

import (
	"context"
	"errors"

	"github.com/cellactor/cellactor/commands"
)

// RecordArchive has the controller archive the log up to a sequence, and free the space.
// It returns at once, and is to be repeated until the answer is Done.
func (c *Client) RecordArchive(ctx context.Context, archive commands.Archive) (commands.Archiving, error) {
	reply, err := command(ctx, c, commands.RecordArchive, archive, WriteOptions{})
	if err != nil {
		return commands.Archiving{}, err
	}
	if reply.Archiving == nil {
		return commands.Archiving{}, errors.New("the controller did not say how far it is")
	}
	return *reply.Archiving, nil
}

// ArchiveSize gives the size of an archive, and is refused as NotFound if the controller does not have it.
func (c *Client) ArchiveSize(ctx context.Context, file string) (int64, error) {
	size, err := valueOf(request[commands.ArchiveSize](ctx, c, commands.GetArchive, nil, commands.ArchiveFile{File: file}))
	return size.Bytes, err
}

// ReadArchive gives a part of an archive's file. It is not for a confined user.
func (c *Client) ReadArchive(ctx context.Context, query commands.ArchiveRange) (commands.ArchivePage, error) {
	return valueOf(request[commands.ArchivePage](ctx, c, commands.ReadArchive, nil, query))
}

// SearchArchive gives some of an archive's commits. A confined user must name a namespace.
func (c *Client) SearchArchive(ctx context.Context, query commands.ArchiveSearch) (commands.ArchivePage, error) {
	return valueOf(request[commands.ArchivePage](ctx, c, commands.SearchArchive, nil, query))
}
