package gateway

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"sync"
	"time"

	"github.com/cellactor/cellactor/commands"
	"github.com/cellactor/cellactor/events"
	"github.com/cellactor/cellactor/internal/api/agentrpc"
	"github.com/cellactor/cellactor/internal/api/files"
	"github.com/cellactor/cellactor/internal/api/journal"
	"github.com/cellactor/cellactor/internal/api/output"
	"github.com/cellactor/cellactor/internal/api/workload"
	"github.com/cellactor/cellactor/internal/engine/backoff"
	"github.com/cellactor/cellactor/internal/engine/reactor"
)

const (
	// collectFor is how long a deposit is tried while the stores keep failing. Its pod waits meanwhile.
	collectFor = 30 * time.Minute
	// depositsAtOnce bounds the memory and the traffic after an outage that many cells have seen.
	depositsAtOnce = 4
	// lastRevision is above that of every report that an agent has sent.
	lastRevision = math.MaxInt64
)

// Deposits collects the journals that spot cells have left in S3. Each record passes the checks that a cell's own message would.
type Deposits struct {
	life  context.Context
	cells *Cells
	turns chan struct{}

	mu sync.Mutex
	// collecting is true for a node while its deposit is being read, and false afterwards.
	collecting map[string]bool
}

// NewDeposits collects for as long as life lasts.
func NewDeposits(life context.Context, cells *Cells) *Deposits {
	return &Deposits{life: life, cells: cells, turns: make(chan struct{}, depositsAtOnce), collecting: map[string]bool{}}
}

// Collect begins to hand a node's pod whatever its machine has left for it, and reports whether that is under way.
func (d *Deposits) Collect(ctx context.Context, node string) bool {
	s := d.cells.Store.Nodes.Get(events.NodeKey(node)).State
	if s.Machine.Market != events.Spot || s.Ending != nil || len(s.Workloads()) == 0 {
		return false
	}
	d.mu.Lock()
	collecting, begun := d.collecting[node]
	d.mu.Unlock()
	if begun {
		return collecting
	}
	// This look takes no turn, so a cell that has left nothing does not wait behind those that have.
	has, err := d.cells.Files.HasDeposit(ctx, node)
	d.mu.Lock()
	defer d.mu.Unlock()
	if _, begun := d.collecting[node]; !begun && (has || err != nil) {
		d.collecting[node] = true
		go d.collect(s.Workloads()[0])
	}
	return d.collecting[node]
}

// Discard follows a machine's termination. The file store sweeps up a deposit that stays, so a failure holds nothing up.
func (d *Deposits) Discard(ctx context.Context, machine events.Machine) {
	if machine.Market != events.Spot {
		return
	}
	d.mu.Lock()
	delete(d.collecting, machine.ID)
	d.mu.Unlock()
	ctx, cancel := context.WithTimeout(ctx, cellTimeout/2)
	defer cancel()
	if err := d.cells.Files.DeleteDeposit(ctx, machine.ID); err != nil {
		d.cells.Log.Warn("cannot delete what a spot cell may have left in the bucket", "node", machine.ID, "error", err)
	}
}

func (d *Deposits) collect(claim events.Claim) {
	found := false
	err := d.insist(d.life, isUndamaged, func() (err error) {
		found, err = d.play(claim)
		return err
	})
	if d.life.Err() != nil {
		return
	}
	if err != nil {
		d.cells.Log.Error("the result that a spot cell has left cannot be collected", "node", claim.Node, "error", err)
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	if _, alive := d.collecting[claim.Node]; alive && (found || err != nil) {
		d.collecting[claim.Node] = false
	} else {
		delete(d.collecting, claim.Node)
	}
}

func (d *Deposits) play(claim events.Claim) (found bool, err error) {
	select {
	case d.turns <- struct{}{}:
		defer func() { <-d.turns }()
	case <-d.life.Done():
		return false, d.life.Err()
	}
	// A hostile cell's deposit must neither keep its turn nor end the controller.
	ctx, cancel := context.WithTimeout(d.life, collectFor)
	defer cancel()
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("%w: %v", journal.ErrDamaged, cause)
		}
	}()
	player := journal.Player{Claim: claim, Sink: d, Log: d.cells.Log}
	found, err = d.cells.Files.ReadDeposit(ctx, claim.Node, func(records io.Reader) error { return player.Play(ctx, records) })
	if err != nil || player.Result == nil {
		return found, err
	}
	player.Result.Revision = lastRevision
	return true, d.deliver(ctx, claim.Node, *player.Result)
}

// Output implements journal.Sink.
func (d *Deposits) Output(ctx context.Context, claim events.Claim, chunk output.Chunk) error {
	return d.deliver(ctx, claim.Node, agentrpc.Output{Claim: claim, Chunk: chunk})
}

// Files implements journal.Sink.
func (d *Deposits) Files(ctx context.Context, claim events.Claim, request files.Request) (response files.Response, err error) {
	mayPass := func(err error) bool { return commands.CodeOf(err) == commands.Unavailable }
	err = d.insist(ctx, mayPass, func() error {
		from, err := d.cells.permitPod(claim.Node, claim, request)
		if err == nil {
			response, err = serveFiles(ctx, d.cells.Files, from, request)
		}
		return err
	})
	if mayPass(err) {
		err = fmt.Errorf("%w: %s", workload.ErrStoreFails, err.Error())
	}
	return response, err
}

func (d *Deposits) deliver(ctx context.Context, node string, message reactor.Message) error {
	return d.insist(ctx, isUndamaged, func() error {
		answer := make(chan error, 1)
		err := d.cells.serve(node, message, func(_ reactor.Result, err error) { answer <- err })
		if errors.Is(err, errTooFast) || errors.Is(err, errPressure) {
			return err
		}
		if err != nil {
			return fmt.Errorf("%w: %w", journal.ErrDamaged, err)
		}
		select {
		case err := <-answer:
			return err
		case <-time.After(cellTimeout):
			return context.DeadlineExceeded
		case <-ctx.Done():
			return ctx.Err()
		}
	})
}

func isUndamaged(err error) bool { return !errors.Is(err, journal.ErrDamaged) }

// insist repeats a try whose error may pass, for collectFor at most.
func (d *Deposits) insist(ctx context.Context, mayPass func(error) bool, try func() error) error {
	deadline := time.Now().Add(collectFor)
	for tries := 1; ; tries++ {
		err := errInactive
		if d.cells.Active() {
			err = try()
		}
		if err == nil || !mayPass(err) || time.Now().After(deadline) || !backoff.Sleep(ctx, backoff.Quick.Delay(tries, err.Error())) {
			return err
		}
	}
}

var errInactive error = commands.Refuse(commands.Unavailable, "another controller may have taken over")
