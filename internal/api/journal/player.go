package journal

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"

	"github.com/cellactor/cellactor/events"
	"github.com/cellactor/cellactor/internal/api/agentrpc"
	"github.com/cellactor/cellactor/internal/api/files"
	"github.com/cellactor/cellactor/internal/api/output"
	"github.com/cellactor/cellactor/internal/api/protocol"
	"github.com/cellactor/cellactor/internal/api/workload"
)

// ErrDamaged says that a journal cannot be read any further, however often that is tried.
var ErrDamaged = errors.New("the journal is damaged")

// A Sink takes what a journal has. Its methods are those of a workload.Observer.
type Sink interface {
	Output(context.Context, events.Claim, output.Chunk) error
	Files(context.Context, events.Claim, files.Request) (files.Response, error)
}

// A Player hands one claim's journal to a sink. That is safe to repeat. The journal may be from a hostile cell.
type Player struct {
	Claim events.Claim
	Sink  Sink
	Log   *slog.Logger
	// Result is set once Play has come to it. It is for the caller to report.
	Result *protocol.Report

	// refused holds from the store's refusal of a tree until that tree's seal, and storeFails and warned for good.
	refused, storeFails, warned bool
}

// Play takes whole records, and goes on from where the last call has ended.
func (p *Player) Play(ctx context.Context, records io.Reader) error {
	for {
		k, length, err := readHeader(records)
		if errors.Is(err, io.EOF) {
			return nil
		}
		body := make([]byte, length)
		if err == nil {
			_, err = io.ReadFull(records, body)
		}
		if err == nil {
			err = p.play(ctx, k, body)
		}
		if err != nil {
			return err
		}
	}
}

func damage(err error) error { return fmt.Errorf("%w: %w", ErrDamaged, err) }

func (p *Player) play(ctx context.Context, k kind, body []byte) error {
	switch k {
	case kindClaim:
		var claim events.Claim
		if json.Unmarshal(body, &claim) != nil || claim != p.Claim {
			return damage(errors.New("it is another pod's"))
		}
	case kindOutput:
		var chunk output.Chunk
		if err := json.Unmarshal(body, &chunk); err != nil {
			return damage(err)
		}
		return p.Sink.Output(ctx, p.Claim, chunk)
	case kindFiles:
		request, err := files.DecodeRequest(body)
		if err != nil {
			return damage(err)
		}
		p.store(ctx, request)
	case kindAbridged:
		return damage(errors.New("a record names files of its cell"))
	case kindResult:
		report, err := agentrpc.DecodeReport(body)
		if err != nil {
			return damage(err)
		}
		report.Claim = p.Claim
		p.Result = &report
	}
	return ctx.Err()
}

// store goes on after a refusal. The result names the tree, and the controller then records it as missing.
func (p *Player) store(ctx context.Context, request files.Request) {
	remote := files.Remote{Call: func(ctx context.Context, request files.Request) (files.Response, error) {
		return p.Sink.Files(ctx, p.Claim, request)
	}}
	var err error
	switch {
	case p.refused || p.storeFails:
	case request.Op == files.Put:
		err = remote.Resend(ctx, request)
	case request.Op == files.Seal:
		_, err = remote.Call(ctx, request)
	}
	if err != nil && ctx.Err() == nil {
		if !p.warned {
			p.Log.Warn("the file store has not taken files that a cell had kept", "pod", protocol.PodOf(p.Claim).String(), "error", err)
		}
		p.refused, p.storeFails, p.warned = true, errors.Is(err, workload.ErrStoreFails), true
	}
	p.refused = p.refused && request.Op != files.Seal
}
