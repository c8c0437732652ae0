package dispenser

import (
	"maps"
	"time"

	"github.com/cellactor/cellactor/events"
	"github.com/cellactor/cellactor/internal/backoff"
	"github.com/cellactor/cellactor/internal/fault"
	"github.com/cellactor/cellactor/internal/protocol"
	"github.com/cellactor/cellactor/internal/provider"
)

// shortageLasts is how long a cloud is not asked again for what it did not have.
const shortageLasts = 3 * time.Minute

// bootsAtOnce is how many launches in a row may fail to boot before bootBackoff applies.
const bootsAtOnce = 3

var (
	launchBackoff = backoff.Policy{First: time.Second, Cap: 3 * time.Minute}
	bootBackoff   = backoff.Policy{First: 5 * time.Minute, Cap: time.Hour}
)

// A scope is what a setback holds for: a shape, with the fields left out that have
// nothing to do with it. So one pod's odd disk holds up no other pod.
type scope = events.Shape

// capacityOf is what can run short in a zone, and quotaOf what can in them all.
func capacityOf(s events.Shape) scope {
	return scope{InstanceType: s.InstanceType, Market: s.Market, Zone: s.Zone, Subnet: s.Subnet}
}
func quotaOf(s events.Shape) scope { return provider.KindOf(s) }

// A setback is a run of launches that brought no working cell.
type setback struct {
	launches int
	// last is the latest of them.
	last  protocol.LaunchSummary
	until time.Time
}

func (s *setback) shortage() bool {
	return s.last.Class == fault.NoCapacity || s.last.Class == fault.OverQuota
}

// setBack counts a launch once, however many of its tries or cells fail.
func (d *dispenser) setBack(launch protocol.LaunchSummary) *setback {
	what := launch.Shape
	switch launch.Class {
	case fault.NoCapacity:
		what = capacityOf(what)
	case fault.OverQuota:
		what = quotaOf(what)
	}
	s := d.setbacks[what]
	if s == nil {
		s = &setback{}
		d.setbacks[what] = s
	}
	if s.last.ID != launch.ID {
		s.launches++
	}
	s.last = launch
	pause := launchBackoff.Delay(s.launches, launch.ID)
	if s.shortage() && d.menu.catalog.Cloud {
		pause = shortageLasts
	}
	s.until = d.env.Now().Add(pause)
	return s
}

// bootFailed is setBack for a cell that was paid for. Once more of those have failed
// than a zone or two could explain, the whole kind is bought ever more seldom.
func (d *dispenser) bootFailed(machine events.Machine, why string) {
	launch := protocol.LaunchSummary{ID: machine.Launch, Shape: machine.Shape, Trouble: why}
	if d.setBack(launch); !d.menu.catalog.Cloud {
		return
	}
	launch.Shape = provider.KindOf(machine.Shape)
	if s := d.setBack(launch); s.launches > bootsAtOnce {
		s.until = d.env.Now().Add(bootBackoff.Delay(s.launches-bootsAtOnce, launch.ID))
	}
}

// forgive is for a cell that has booted. A shortage that came after its launch stands.
func (d *dispenser) forgive(booted events.Shape) {
	now := d.env.Now()
	maps.DeleteFunc(d.setbacks, func(what scope, s *setback) bool {
		cured := (what == booted || what == quotaOf(booted)) && (!s.shortage() || !d.menu.catalog.Cloud)
		return cured || what.InstanceType == booted.InstanceType && what.Market == booted.Market && !now.Before(s.until)
	})
}

// freeQuota is for a cell that has been terminated, and may have made room.
func (d *dispenser) freeQuota(market events.Market) {
	for what, s := range d.setbacks {
		if s.last.Class == fault.OverQuota && (what.Market == events.Spot) == (market == events.Spot) {
			s.until = time.Time{}
		}
	}
}

// setbackAt gives the one that holds a shape up the longest, or nil.
func (d *dispenser) setbackAt(shape events.Shape) (longest *setback) {
	if len(d.setbacks) == 0 {
		return nil
	}
	for _, what := range []scope{shape, capacityOf(shape), quotaOf(shape)} {
		if s := d.setbacks[what]; s != nil && (longest == nil || s.until.After(longest.until)) {
			longest = s
		}
	}
	return longest
}

// A prospect is how things stand for buying one of some choices.
type prospect struct {
	// place is what to order, now if openAt is zero.
	place  provider.Place
	openAt time.Time
	// setback is the first that was met on the way, lapsed or not.
	setback *setback
}

// prospectOf falls back across zones for any setback, and to the next choice only
// for a shortage: a cell that does not boot would boot no better at a higher price.
func (d *dispenser) prospectOf(choices []provider.Choice) prospect {
	var best prospect
	now := d.env.Now()
	for _, choice := range choices {
		short := true
		for _, place := range choice.Places {
			s := d.setbackAt(place.Shape)
			if best.setback == nil {
				best.setback = s
			}
			if s == nil || !now.Before(s.until) {
				return prospect{place: place, setback: best.setback}
			}
			if best.openAt.IsZero() || s.until.Before(best.openAt) {
				best.place, best.openAt = place, s.until
			}
			short = short && s.shortage()
		}
		if !short {
			break
		}
	}
	return best
}
