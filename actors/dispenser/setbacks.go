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

var launchBackoff = backoff.Policy{First: time.Second, Cap: 3 * time.Minute}

// An offering is what can run short. One without a subnet stands for them all.
type offering struct {
	instanceType string
	market       events.Market
	subnet       string
}

func offeringOf(shape events.Shape) offering {
	return offering{shape.InstanceType, shape.Market, shape.Subnet}
}

func (o offering) everywhere() offering { return offering{o.instanceType, o.market, ""} }

// A setback is a run of launches of one offering that brought no working cell.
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
func (d *dispenser) setBack(launch protocol.LaunchSummary) {
	what := offeringOf(launch.Shape)
	if launch.Class == fault.OverQuota {
		what = what.everywhere()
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
}

// forgive is for a cell that has booted. A shortage that came after its launch stands.
func (d *dispenser) forgive(shape events.Shape) {
	booted, now := offeringOf(shape), d.env.Now()
	maps.DeleteFunc(d.setbacks, func(what offering, s *setback) bool {
		cured := what == booted && (!s.shortage() || !d.menu.catalog.Cloud)
		return cured || what.everywhere() == booted.everywhere() && !now.Before(s.until)
	})
}

// setbackAt gives the one that holds a shape up the longest, or nil.
func (d *dispenser) setbackAt(shape events.Shape) *setback {
	here, everywhere := d.setbacks[offeringOf(shape)], d.setbacks[offeringOf(shape).everywhere()]
	if here == nil || everywhere != nil && everywhere.until.After(here.until) {
		return everywhere
	}
	return here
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
