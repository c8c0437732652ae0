package archive

import (
	"bytes"
	"context"
	"errors"
	"iter"
	"slices"
	"time"

	"github.com/cellactor/cellactor/client"
	"github.com/cellactor/cellactor/commands"
	"github.com/cellactor/cellactor/events"
	"github.com/cellactor/cellactor/internal/history/archive/codec"
)

// An Index is the controller's index of the history. It is a *client.Client.
type Index interface {
	FindCommits(ctx context.Context, query commands.CommitQuery) iter.Seq2[commands.SequencePage, error]
	Commits(ctx context.Context, sequences []uint64) (commands.CommitPage, error)
}

// findWithin is how long Narrow waits for each page of the index.
const findWithin = 5 * time.Second

// Narrow gives a source with only the commits that the index finds for a query. It gives nil if the index cannot tell,
// is still being made, or has no controller to serve it. The whole history must then be read.
func Narrow(ctx context.Context, index Index, whole Joined, query commands.CommitQuery) (Source, error) {
	p := &picked{index: index, whole: whole, byObject: query.Kind != "" || query.LabelSelector != ""}
	finding, giveUp := context.WithCancel(ctx)
	defer giveUp()
	timer := time.AfterFunc(findWithin, giveUp)
	defer timer.Stop()
	for page, err := range index.FindCommits(finding, query) {
		timer.Reset(findWithin)
		unanswered := errors.Is(err, client.ErrNoController) || err != nil && finding.Err() != nil && ctx.Err() == nil
		if unanswered || err == nil && page.Incomplete != "" {
			return nil, nil
		}
		if err != nil {
			return nil, err
		}
		if p.last == 0 {
			p.after, p.through, p.last = page.After, page.Through, page.Last
		}
		p.sequences = append(p.sequences, page.Sequences...)
	}
	// A later page may know of later commits, but only for its own objects.
	p.sequences = slices.DeleteFunc(p.sequences, func(seq uint64) bool { return seq > p.through })
	slices.Sort(p.sequences)
	if p.byObject { // The index has found them all without the archives that the controller lacks.
		p.whole.Absent = func(Entry, error) error { return nil }
	}
	return p, nil
}

// picked is either the lives of some objects, from their creation on, or a stretch of the log.
type picked struct {
	index Index
	whole Joined

	byObject             bool
	sequences            []uint64
	after, through, last uint64
}

// sparse is how many commits of a stretch take as long to read as one that is fetched by its sequence.
const sparse = 6

// Records implements Source. With Follow, every commit comes after the picked ones.
func (p *picked) Records(ctx context.Context, options client.LogOptions) iter.Seq2[events.Record, error] {
	return Sequence(ctx, func(visit func(events.Record) error) (err error) {
		from, _ := slices.BinarySearch(p.sequences, options.After+1)
		switch wanted := p.sequences[from:]; {
		case !p.byObject:
			stretch := client.LogOptions{Entity: options.Entity, After: max(p.after, options.After), Since: options.Since}
			err = p.readStretch(ctx, stretch, p.through, visit)
		case len(wanted) == 0:
		case wanted[len(wanted)-1]-wanted[0] > sparse*uint64(len(wanted)):
			err = p.fetch(ctx, options.Entity, wanted, visit)
		default:
			stretch := client.LogOptions{Entity: options.Entity, After: wanted[0] - 1}
			err = p.readStretch(ctx, stretch, wanted[len(wanted)-1], func(record events.Record) error {
				if _, isWanted := slices.BinarySearch(wanted, record.Seq); isWanted {
					return visit(record)
				}
				return nil
			})
		}
		if err != nil || !options.Follow {
			return err
		}
		options.After = max(options.After, p.last)
		return each(p.whole.Records(ctx, options), visit)
	})
}

func each(records iter.Seq2[events.Record, error], visit func(events.Record) error) error {
	for record, err := range records {
		if err == nil {
			err = visit(record)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (p *picked) readStretch(ctx context.Context, from client.LogOptions, through uint64, visit func(events.Record) error) error {
	if through <= from.After {
		return nil
	}
	errPast := errors.New("the stretch has ended")
	err := each(p.whole.Records(ctx, from), func(record events.Record) error {
		if record.Seq > through {
			return errPast
		}
		return visit(record)
	})
	if errors.Is(err, errPast) {
		return nil
	}
	return err
}

func (p *picked) fetch(ctx context.Context, entity events.Key, wanted []uint64, visit func(events.Record) error) error {
	for len(wanted) > 0 {
		page, err := p.index.Commits(ctx, wanted[:min(len(wanted), commands.MaxSequences)])
		if err != nil {
			return err
		}
		for line := range bytes.Lines(page.Lines) {
			record, err := codec.ParseLine(bytes.TrimSpace(line))
			if err == nil && entity.Covers(record.Key) {
				err = visit(record)
			}
			if err != nil {
				return err
			}
		}
		wanted = wanted[page.Count:]
	}
	return nil
}
