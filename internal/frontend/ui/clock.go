package ui

import (
	"time"

	"github.com/cellactor/cellactor/internal/engine/backoff"
)

// clockEvery is how often the controller's clock is read again. This machine may have slept meanwhile.
const clockEvery = 30 * time.Second

// A clock runs on from one reading of the controller's. The zero clock is this machine's.
type clock struct{ read, at time.Time }

func (c clock) now() time.Time {
	if c.read.IsZero() {
		return time.Now()
	}
	return c.read.Add(time.Since(c.at))
}

func (b *board) setClock(read time.Time) {
	b.update(func(s *snapshot) { s.clock = clock{read, time.Now()} })
}

// keepClock reads the controller's clock for as long as the link lasts.
func (b *board) keepClock(l *link) {
	for l.life.Err() == nil {
		backoff.Sleep(l.life, clockEvery)
		if size, err := l.client.LogSize(l.life); err == nil {
			b.setClock(size.Time)
		}
	}
}
