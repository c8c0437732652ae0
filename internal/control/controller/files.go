package controller

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/cellactor/cellactor/actors/job"
	"github.com/cellactor/cellactor/commands"
	"github.com/cellactor/cellactor/events"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/cellactor/cellactor/internal/control/filestore"
	"github.com/cellactor/cellactor/internal/control/gateway"
	"github.com/cellactor/cellactor/internal/engine/reactor"
	"github.com/cellactor/cellactor/internal/provider"
	"github.com/cellactor/cellactor/internal/system/streams"
)

const bucketCheckWithin = 30 * time.Second

// bucket is nil unless the files are in S3.
func (o Options) bucket(ctx context.Context, clusterID string) (filestore.Bucket, error) {
	if o.Config.Files.S3 == nil {
		return nil, nil
	}
	if o.OpenBucket == nil {
		return nil, errors.New("this program cannot use S3")
	}
	return o.OpenBucket(ctx, *o.Config.Files.S3, clusterID)
}

func (o Options) checkBucket(ctx context.Context) provider.Check {
	ctx, cancel := context.WithTimeout(ctx, bucketCheckWithin)
	defer cancel()
	bucket, err := o.bucket(ctx, "doctor")
	if err == nil {
		err = bucket.Check(ctx)
	}
	return provider.Required("bucket for files", err)
}

// openFiles gives the file store a connection of its own, so that no append waits behind a blob.
func (c *Controller) openFiles(ctx context.Context, replicas int) (err error) {
	if c.filesConn, err = c.bus.Connect(); err != nil {
		return fmt.Errorf("connect to NATS: %w", err)
	}
	c.onStop(c.filesConn.Close)
	js, err := jetstream.New(c.filesConn)
	if err != nil {
		return err
	}
	limits := c.Config.Files
	settings := filestore.Config{
		Times: c.fileTimes, MaxAge: limits.MaxAge.Duration, MaxPerPod: limits.MaxPerPod.Value(), Space: c.bus.Space,
		Entities: &c.store, Command: c.commandFiles, Active: c.active, Paused: c.Paused, Pins: c.pinImages, Log: c.Log,
		EndedTries: c.endedTries,
	}
	if limits.MaxTotal != nil {
		settings.MaxTotal = limits.MaxTotal.Value()
	}
	c.files = filestore.New(c.life, settings)
	var bucket filestore.Bucket
	if !c.OnlyDown {
		if bucket, err = c.bucket(ctx, c.events.ClusterID()); err != nil {
			return fmt.Errorf("files.s3: %w", err)
		}
	}
	switch err := c.files.Open(ctx, js, replicas, bucket); {
	case replicas > 1 && streams.IsRetryable(err):
		return err
	case err != nil:
		c.Log.Error("the file store is damaged, and is not used in this run", "error", err)
		c.files.Shut(err)
	case c.OnlyDown:
		c.files.Shut(errors.New("the controller runs only for a down"))
	}
	return nil
}

func (c *Controller) checkFiles(ctx context.Context) error {
	if c.files.IsShut() {
		return nil
	}
	return c.files.CheckBackend(ctx, c.Config.Files.AbandonPrevious)
}

func (c *Controller) commandFiles(ctx context.Context, message reactor.Message) error {
	ctx, cancel := context.WithTimeout(ctx, streamsWithin)
	defer cancel()
	return c.commit(ctx, message, reactor.Origin{By: "collector"})
}

func (c *Controller) serveFiles() error {
	transfers := &gateway.Files{
		Conn: c.filesConn, Store: c.files, Cells: &c.agents, Sender: c.bus.Sender, Active: c.active,
		Refused: c.metrics.WatchFiles(c.files.Bytes), Denials: c.denials, Log: c.Log,
	}
	return errors.Join(transfers.Serve(c.life), c.filesConn.Flush())
}

func (c *Controller) endedTries(ctx context.Context, key events.Key, uid string, visit func(events.TryEnded) error) (failure error) {
	fold := c.store.Jobs.Get(key)
	if fold.State.UID() != uid {
		return commands.Refuse(commands.NotFound, "the Job has been deleted")
	}
	_, err := job.EndedTries(ctx, c.events, fold, job.Cursor{}, func(ended []commands.JobTry) bool {
		for _, try := range ended {
			if failure == nil {
				failure = visit(try.TryEnded)
			}
		}
		return failure == nil
	})
	if err != nil && commands.CodeOf(err) == "" {
		err = commands.Refuse(commands.Unavailable, "the log cannot be read: %v", err)
	}
	return cmp.Or(failure, err)
}
