package ec2

import (
	"context"
	"time"

	"github.com/cellactor/cellactor/internal/api/fault"
	"github.com/cellactor/cellactor/internal/engine/backoff"
	"github.com/cellactor/cellactor/internal/provider"
)

// A trouble is warned of once it has lasted, and only one in a while, since an
// outage strikes every instance at once.
const (
	warnFromTry = 3
	warnEvery   = time.Minute
)

var troubleBackoff = backoff.Policy{First: time.Second, Cap: 10 * time.Second}

// Trouble implements provider.Cloud.
func (p *Provider) Trouble(id string) provider.Trouble {
	trouble := p.roster.with(id, func(*entry) {}).trouble
	if !time.Now().Before(trouble.NextTry) {
		trouble.NextTry = time.Time{}
	}
	return trouble
}

// persist makes one try of a step, which the caller repeats at once and records
// nothing of for as long as it is fault.Unreachable. So the backoff is kept here.
func (p *Provider) persist(ctx context.Context, id string, try func() error) error {
	if last := p.Trouble(id); !last.NextTry.IsZero() {
		if !backoff.Sleep(ctx, time.Until(last.NextTry)) {
			return fault.New(fault.Unreachable, "%s", last.Error)
		}
	}
	err := try()
	if fault.ClassOf(err) == fault.Unreachable {
		p.noteTrouble(id, err)
	} else {
		p.clearTrouble(id)
	}
	return err
}

func (p *Provider) noteTrouble(id string, err error) {
	tries := p.roster.with(id, func(e *entry) {
		tries := e.trouble.Tries + 1
		e.trouble = provider.Trouble{Error: err.Error(), Tries: tries, NextTry: time.Now().Add(troubleBackoff.Delay(tries, id))}
	}).trouble.Tries
	if tries >= warnFromTry {
		p.warnings.Do(func() { p.Log.Warn("work on an instance is held up", "instance", id, "tries", tries, "error", err) })
	}
}

func (p *Provider) clearTrouble(id string) {
	p.roster.with(id, func(e *entry) { e.trouble = provider.Trouble{} })
}
