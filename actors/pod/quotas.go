package pod

import (
	"time"

	"github.com/cellactor/cellactor/commands"
	"github.com/cellactor/cellactor/events"
	"github.com/cellactor/cellactor/internal/api/protocol"
	"github.com/cellactor/cellactor/internal/engine/entity"
	"github.com/cellactor/cellactor/internal/engine/reactor"
)

// A pod gets a share of each quota that its offer names, and only then claims the slot.

const reasonShareRefused = "ShareRefused"

type shareAnswered struct {
	about
	quota string
	// refusal is empty for a grant.
	refusal string
}

func (s State) takeShare() entity.Effect {
	a := s.Attempt
	quota := a.Ungranted[0]
	return entity.Effect{
		ID:      s.effectID("share/" + quota.Name),
		Message: protocol.TakeShare{Quota: quota, ShareTaken: events.ShareTaken{Claim: a.Claim, Usage: a.Usage}},
		Then: entity.OnOutcome(func(err error) reactor.Message {
			switch {
			case err == nil:
				return shareAnswered{about{a.Claim}, quota.Name, ""}
			case commands.CodeOf(err) == commands.Conflict:
				return shareAnswered{about{a.Claim}, quota.Name, err.Error()}
			}
			return nil
		}),
	}
}

func (s State) shareAnswered(c shareAnswered) events.List {
	switch ungranted := s.Attempt.Ungranted; {
	case len(ungranted) == 0 || ungranted[0].Name != c.quota:
		return nil
	case c.refusal != "":
		return s.move(reasonShareRefused, c.refusal)
	}
	return events.List{events.ShareGranted{Quota: c.quota}}
}

// awaitRelease holds a quota's question for as long as the pod holds the claim.
func (s State) awaitRelease(claim events.Claim) (entity.Decision, error) {
	if s.Attempt.Holds() && s.Attempt.Claim == claim {
		return entity.Decision{UID: s.UID(), Withhold: true}, nil
	}
	_, err := s.during(claim, nil) // It has nothing to decide, and refuses a claim that this controller has yet to read.
	return entity.Decision{UID: s.UID()}, err
}

// dollarsUntil is what the attempt has cost by a moment.
func (a Attempt) dollarsUntil(end time.Time) float64 {
	if !a.bound() {
		return 0
	}
	return a.HourlyPrice * (time.Duration(a.BootMillis)*time.Millisecond + max(end.Sub(a.BoundAt), 0)).Hours()
}
