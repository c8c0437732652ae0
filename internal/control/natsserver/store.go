package natsserver

import (
	"errors"
	"fmt"

	"github.com/nats-io/nats-server/v2/server"
)

// StoreFailure gives the failed write after which the embedded server takes no more, or nil.
// A cluster's servers look after their own stores.
func (b *Bus) StoreFailure() error {
	e, isEmbedded := b.servers.(embedded)
	if !isEmbedded {
		return nil
	}
	if failure := e.logger.failedWrite.Load(); failure != nil {
		return *failure
	}
	if !e.server.JetStreamEnabled() { // It turns itself off when a write is not permitted.
		return errors.New("the store may not be written to")
	}
	return nil
}

// ReopenStore ends a StoreFailure, by reading the store from the disk as a start does.
// Connections stay, and consumers do not.
func (b *Bus) ReopenStore() error {
	e := b.servers.(embedded)
	if err := e.server.ShutdownJetStream(); err != nil {
		return err
	}
	failure := e.logger.failedWrite.Load()
	if err := e.server.EnableJetStream(new(e.jetStream)); err != nil {
		return fmt.Errorf("open the store: %w", err)
	}
	if unopened := b.UnopenedStreams(); len(unopened) > 0 {
		return fmt.Errorf("the streams %v cannot be opened", unopened)
	}
	e.logger.failedWrite.CompareAndSwap(failure, nil)
	return nil
}

// UnopenedStreams names those of which the embedded server has files, and cannot make a stream.
func (b *Bus) UnopenedStreams() (names []string) {
	e, isEmbedded := b.servers.(embedded)
	if !isEmbedded {
		return nil
	}
	for _, problem := range e.server.Healthz(&server.HealthzOptions{Details: true}).Errors {
		// The files of a stream that is being deleted have a dot in front.
		if problem.Type == server.HealthzErrorStream && problem.Stream != "" && problem.Stream[0] != '.' {
			names = append(names, problem.Stream)
		}
	}
	return names
}
