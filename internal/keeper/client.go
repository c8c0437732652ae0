package keeper

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"time"

	"github.com/cellactor/cellactor/events"
	"github.com/cellactor/cellactor/internal/backoff"
	"github.com/cellactor/cellactor/internal/fault"
	"github.com/cellactor/cellactor/internal/workload"
)

const (
	// quickTimeout bounds the calls that a runtime answers at once.
	quickTimeout = 2 * time.Second
	// startTimeout covers a new keeper's clearing up after a dead one.
	startTimeout = time.Minute
	replaceAfter = 5 * time.Second
)

// Options say where a keeper is, or is to be.
type Options struct {
	// Dir is the cell's directory.
	Dir string
	// Build is the program's version. A keeper of another one gives way if it holds no pod.
	Build string
	// Args make this same program call Main with these options.
	Args []string
	Log  *slog.Logger
}

// A Client is a runtime that lives in a keeper.
type Client struct {
	options Options
	home    home
	unlock  func()
	// launch starts a keeper, and tells of its end.
	launch func() (ended <-chan error, err error)
}

var (
	_ Runtime        = (*Client)(nil)
	_ workload.Meter = (*Client)(nil)
)

// Open finds the cell's keeper, or starts one. A cell has one Client at a time.
func Open(ctx context.Context, o Options) (*Client, error) { return open(ctx, o, launch) }

func open(ctx context.Context, o Options, launch func(home, Options) (<-chan error, error)) (*Client, error) {
	h, err := openHome(o.Dir)
	if err != nil {
		return nil, err
	}
	c := &Client{options: o, home: h, launch: func() (<-chan error, error) { return launch(h, o) }}
	if c.unlock, err = h.lock(ctx, agentEnd); err != nil {
		return nil, err
	}
	if err := c.findKeeper(ctx); err != nil {
		c.unlock()
		return nil, err
	}
	return c, nil
}

// Close lets another agent have the cell, and leaves the keeper running.
func (c *Client) Close() { c.unlock() }

func (c *Client) findKeeper(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, startTimeout)
	defer cancel()
	var ended <-chan error
	for {
		a, err := c.home.ask(ctx, keeperEnd, call{Op: opGreet, Build: c.options.Build})
		switch {
		case a.Retiring:
		case fault.ClassOf(err) != fault.Unreachable, ctx.Err() != nil:
			return err
		case ended == nil:
			if ended, err = c.launch(); err != nil {
				return fmt.Errorf("start the keeper of this cell's containers: %w", err)
			}
		}
		select {
		case err := <-ended:
			return fmt.Errorf("the keeper of this cell's containers did not start: %w", err)
		case <-time.After(retryAfter):
		}
	}
}

// Serve passes what the runtime has to say to observer until ctx ends, beginning
// with each pod's last status. It replaces a keeper that dies.
func (c *Client) Serve(ctx context.Context, observer workload.Observer) error {
	listener, err := c.home.listen(agentEnd)
	if err != nil {
		return err
	}
	served := make(chan struct{})
	defer func() { <-served }()
	go func() {
		defer close(served)
		serve(ctx, listener, func(ctx context.Context, l *line, request call) {
			l.reply(observe(l.untilHangUp(ctx, nil), observer, request))
		})
	}()
	for {
		if err = c.watch(ctx, observer); !backoff.Sleep(ctx, retryAfter) {
			return nil
		}
		c.options.Log.Warn("lost the keeper of this cell's containers", "error", err)
		if err := c.findKeeper(ctx); err != nil && ctx.Err() == nil {
			c.options.Log.Error("cannot replace the keeper", "error", err)
			select {
			case <-time.After(replaceAfter):
			case <-ctx.Done():
			}
		}
	}
}

func (c *Client) watch(ctx context.Context, observer workload.Observer) error {
	_, err := c.home.converse(ctx, keeperEnd, call{Op: opWatch}, func(l *line) (answer, error) {
		return l.awaitAnswer(func(_ frameKind, payload []byte) error {
			var news announcement
			if err := json.Unmarshal(payload, &news); err != nil {
				return err
			}
			observer.Status(news.Claim, news.Status)
			return nil
		})
	})
	return err
}

func observe(ctx context.Context, observer workload.Observer, c call) answer {
	switch c.Op {
	case opOutput:
		return answer{}.with(observer.Output(ctx, c.Claim, c.Chunk))
	case opValues:
		values, err := observer.Values(ctx, c.Claim, c.Key, c.Known)
		return answer{Values: values}.with(err)
	}
	return answer{}.with(fmt.Errorf("an agent does not know the call %q", c.Op))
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

// Has implements workload.Runtime. A keeper that is alive but slow is taken to
// have the pod, which might otherwise be run a second time.
func (c *Client) Has(claim events.Claim) bool {
	a, err := c.quickly(call{Op: opHas, Claim: claim})
	return a.Has || errors.Is(err, errSlow)
}

// Busy reports whether any workload has been started and has yet to finish.
func (c *Client) Busy() (bool, error) {
	a, err := c.quickly(call{Op: opBusy})
	return a.Busy, err
}

// Pull implements workload.Runtime.
func (c *Client) Pull(ctx context.Context, image string) error {
	return c.do(ctx, call{Op: opPull, Image: image})
}

// Check implements workload.Runtime.
func (c *Client) Check() error {
	_, err := c.quickly(call{Op: opCheck})
	return err
}

// Usage implements workload.Access.
func (c *Client) Usage(ctx context.Context, claim events.Claim) ([]workload.Usage, error) {
	a, err := c.home.ask(ctx, keeperEnd, call{Op: opUsage, Claim: claim})
	return a.Usage, err
}

func (c *Client) do(ctx context.Context, request call) error {
	_, err := c.home.ask(ctx, keeperEnd, request)
	return err
}

// tell needs no answer: a slow keeper finds the call waiting, and a dead one has no pods.
func (c *Client) tell(request call) {
	if _, err := c.quickly(request); err != nil {
		c.options.Log.Warn("the keeper did not confirm a call", "call", request.Op, "error", err)
	}
}

var errSlow = unreachable(fmt.Errorf("it has been silent for %s", quickTimeout))

func (c *Client) quickly(request call) (answer, error) {
	ctx, cancel := context.WithTimeout(context.Background(), quickTimeout)
	defer cancel()
	a, err := c.home.ask(ctx, keeperEnd, request)
	if err != nil && ctx.Err() != nil {
		return a, errSlow
	}
	return a, err
}
