package shim

import (
	"context"
	"fmt"
	"io"
	"log/slog"
	"net"
	"sync/atomic"
	"time"

	"github.com/hashicorp/yamux"

	"github.com/cellactor/cellactor/events"
	"github.com/cellactor/cellactor/internal/api/fault"
	"github.com/cellactor/cellactor/internal/api/workload"
	"github.com/cellactor/cellactor/internal/engine/backoff"
)

const (
	// quickTimeout bounds the calls that a runtime answers at once.
	quickTimeout = 2 * time.Second
	// startTimeout covers a new shim's clearing up after a dead one.
	startTimeout = time.Minute
	replaceAfter = 5 * time.Second
)

// Options say where a shim is, or is to be.
type Options struct {
	// Dir is the cell's directory.
	Dir string
	// Build is the program's version. A shim of another one gives way if it holds no pod.
	Build string
	// Args make this same program call Main with these options.
	Args []string
	Log  *slog.Logger
}

// A Client is a runtime that lives in a shim.
type Client struct {
	options Options
	home    home
	unlock  func()
	// shim is the connection to the latest shim. It is closed only if that shim has ended.
	shim   atomic.Pointer[peer]
	launch launcher
}

// A launcher starts a shim, and tells of its end.
type launcher func(Options) (ended <-chan error, err error)

var (
	_ Runtime        = (*Client)(nil)
	_ workload.Meter = (*Client)(nil)
)

// Open finds the cell's shim, or starts one. A cell has one Client at a time.
func Open(ctx context.Context, o Options) (*Client, error) { return open(ctx, o, launch) }

func open(ctx context.Context, o Options, launch launcher) (*Client, error) {
	h, err := openHome(o.Dir)
	if err != nil {
		return nil, err
	}
	c := &Client{options: o, home: h, launch: launch}
	if c.unlock, err = h.lock(ctx, agentLock); err != nil {
		return nil, err
	}
	if err := c.findShim(ctx); err != nil {
		c.unlock()
		return nil, err
	}
	return c, nil
}

// Close lets another agent have the cell, and leaves the shim running.
func (c *Client) Close() {
	c.shim.Load().Close()
	c.unlock()
}

func (c *Client) findShim(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, startTimeout)
	defer cancel()
	var ended <-chan error
	for {
		build := c.options.Build
		var moved error
		if ended == nil {
			moved = c.home.checkPlace()
		}
		if moved != nil {
			build += " (moved)" // A shim without pods gives way, as to another version.
		}
		switch err := c.connect(ctx, build); {
		case err == nil && moved != nil:
			c.shim.Load().Close()
			return moved
		case err == nil:
			return nil
		case fault.ClassOf(err) != fault.Unreachable, ctx.Err() != nil:
			return err
		case ended == nil:
			if ended, err = c.launch(c.options); err != nil {
				return fmt.Errorf("start the shim of this cell's containers: %w", err)
			}
		}
		select {
		case err := <-ended:
			return fmt.Errorf("the shim of this cell's containers did not start: %w", err)
		case <-time.After(retryAfter):
		}
	}
}

func (c *Client) connect(ctx context.Context, build string) error {
	conn, err := net.Dial("unix", c.home.socket())
	if err != nil {
		return unreachable(err)
	}
	if pid := c.home.oldShim(); pid != 0 {
		conn.Close()
		return c.home.dismissOldShim(pid)
	}
	return c.greet(ctx, conn, build)
}

// greet makes conn the way to the shim, if the shim accepts this agent.
func (c *Client) greet(ctx context.Context, conn io.ReadWriteCloser, build string) error {
	shim := newPeer(conn, yamux.Client)
	if _, err := shim.ask(ctx, call{Op: opGreet, Version: version, Build: build}); err != nil {
		shim.Close()
		return err
	}
	c.shim.Store(shim)
	return nil
}

// Serve passes what the runtime has to say to observer until ctx ends, beginning
// with each pod's last status. It replaces a shim that dies.
func (c *Client) Serve(ctx context.Context, observer workload.Observer) error {
	for {
		shim := c.shim.Load()
		err := watch(ctx, shim, observer)
		if !backoff.Sleep(ctx, retryAfter) {
			return nil
		}
		c.options.Log.Warn("lost the shim of this cell's containers", "error", err)
		if !shim.IsClosed() {
			continue
		}
		if err := c.findShim(ctx); err != nil && ctx.Err() == nil {
			c.options.Log.Error("cannot replace the shim", "error", err)
			backoff.Sleep(ctx, replaceAfter)
		}
	}
}

func watch(ctx context.Context, shim *peer, observer workload.Observer) error {
	_, err := shim.follow(ctx, call{Op: opWatch}, func(ctx context.Context, s *stream) (answer, error) {
		go shim.serve(ctx, func(ctx context.Context, _ *stream, c call) (answer, error) { return observe(ctx, observer, c) })
		return s.await(func(u *update) error {
			observer.Status(u.Claim, u.Status)
			return nil
		})
	})
	return err
}

func observe(ctx context.Context, observer workload.Observer, c call) (a answer, err error) {
	switch c.Op {
	case opOutput:
		err = observer.Output(ctx, c.Claim, c.Chunk)
	case opValues:
		a.Values, err = observer.Values(ctx, c.Claim, c.Key, c.Known)
	case opFiles:
		a.payload, err = serveFiles(ctx, observer, c)
	default:
		err = fmt.Errorf("an agent does not know the call %q", c.Op)
	}
	return a, err
}

// Prepare implements workload.Runtime.
func (c *Client) Prepare(ctx context.Context, w workload.Workload) error {
	return c.do(ctx, call{Op: opPrepare, Workload: w})
}

// Start implements workload.Runtime.
func (c *Client) Start(ctx context.Context, w workload.Workload) error {
	return c.do(ctx, call{Op: opStart, Workload: w})
}

// Update implements workload.Runtime.
func (c *Client) Update(w workload.Workload) { c.tell(call{Op: opUpdate, Workload: w}) }

// Stop implements workload.Runtime.
func (c *Client) Stop(claim events.Claim, grace time.Duration) {
	c.tell(call{Op: opStop, Claim: claim, Grace: grace})
}

// Remove implements workload.Runtime.
func (c *Client) Remove(ctx context.Context, claim events.Claim) error {
	return c.do(ctx, call{Op: opRemove, Claim: claim})
}

// Has implements workload.Runtime. A shim that is alive but slow is taken to
// have the pod, which might otherwise be run a second time.
func (c *Client) Has(claim events.Claim) bool {
	shim := c.shim.Load()
	a, err := c.quickly(call{Op: opHas, Claim: claim})
	return a.Has || err != nil && !shim.IsClosed()
}

// Busy reports whether any workload has been started and has yet to finish.
func (c *Client) Busy() (bool, error) {
	a, err := c.quickly(call{Op: opBusy})
	return a.Busy, err
}

// Pull implements workload.Runtime.
func (c *Client) Pull(ctx context.Context, image string, registries workload.Registries, loaded *workload.WarmImage) error {
	return c.do(ctx, call{Op: opPull, Image: image, Registries: registries, Loaded: loaded})
}

// Check implements workload.Runtime.
func (c *Client) Check() error {
	_, err := c.quickly(call{Op: opCheck})
	return err
}

// Usage implements workload.Access.
func (c *Client) Usage(ctx context.Context, claim events.Claim) ([]workload.Usage, error) {
	a, err := c.shim.Load().ask(ctx, call{Op: opUsage, Claim: claim})
	return a.Usage, err
}

func (c *Client) do(ctx context.Context, request call) error {
	_, err := c.shim.Load().ask(ctx, request)
	return err
}

// tell needs no answer: a slow shim finds the call waiting, and a dead one has no pods.
func (c *Client) tell(request call) {
	if _, err := c.quickly(request); err != nil {
		c.options.Log.Warn("the shim did not confirm a call", "call", request.Op, "error", err)
	}
}

var errSlow = unreachable(fmt.Errorf("it has been silent for %s", quickTimeout))

func (c *Client) quickly(request call) (answer, error) {
	ctx, cancel := context.WithTimeout(context.Background(), quickTimeout)
	defer cancel()
	a, err := c.shim.Load().ask(ctx, request)
	if err != nil && ctx.Err() != nil {
		return a, errSlow
	}
	return a, err
}
