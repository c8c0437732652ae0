package virtualkubelet

import (
	"context"
	"errors"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/cellactor/cellactor/client"
	"github.com/cellactor/cellactor/commands"
	"github.com/cellactor/cellactor/internal/engine/backoff"
)

const (
	pingEvery = time.Second
	// unreachableAfter outlasts a restart of the controller, so that a restart does not taint the node.
	unreachableAfter = 10 * time.Second
)

// A link is the connection to the controller. It has no client until a controller has answered.
type link struct {
	Options
	current atomic.Pointer[client.Client]
	// config is the configuration of the current client.
	config client.Config
}

func (l *link) client() (*client.Client, error) {
	if c := l.current.Load(); c != nil {
		return c, nil
	}
	return nil, client.ErrNoController
}

// watch reports, again and again, why the controller cannot be reached, or nil.
// It gives up only on what waiting cannot mend, such as a key that cannot be read.
func (l *link) watch(ctx context.Context, report func(error)) error {
	defer func() {
		if c := l.current.Load(); c != nil {
			c.Close()
		}
	}()
	for {
		err := l.dial()
		// A valid key is refused too while no controller is running to check it.
		if err != nil && !errors.Is(err, client.ErrNoController) && !errors.Is(err, nats.ErrAuthorization) {
			return err
		}
		if err == nil {
			err = l.ping(ctx)
		}
		if err != nil {
			l.dropIfMoved()
		}
		if ctx.Err() == nil {
			report(err)
		}
		if !backoff.Sleep(ctx, pingEvery) {
			return ctx.Err()
		}
	}
}

func (l *link) dial() error {
	if l.current.Load() != nil {
		return nil
	}
	config, err := l.Locate()
	if err != nil {
		return err
	}
	config.Patience = callLimit
	c, err := client.Connect(config)
	l.current.Store(c)
	l.config = config
	return err
}

// dropIfMoved drops the client if the controller has restarted at another address.
func (l *link) dropIfMoved() {
	if now, err := l.Locate(); err == nil && now.URL != l.config.URL {
		if c := l.current.Swap(nil); c != nil {
			c.Close()
		}
	}
}

// ping asks the controller itself, since NATS can be up without one.
func (l *link) ping(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, unreachableAfter)
	defer cancel()
	_, err := l.current.Load().Node(ctx, l.Owner.Tag())
	if commands.CodeOf(err) != "" {
		return nil
	}
	return err
}
