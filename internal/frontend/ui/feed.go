package ui

import "net/http"

// An update brings a page up to a snapshot. The first update has everything, and later updates have what is new.
type update struct {
	Status status `json:"status"`
	// Start, if set, tells the page to drop its data and start at this moment.
	Start *moment `json:"start,omitempty"`
	// Lanes are the lanes that the page does not have yet.
	Lanes  []*lane  `json:"lanes,omitempty"`
	States []state  `json:"states,omitempty"`
	Peers  []string `json:"peers,omitempty"`
	// Changes has five numbers for each change: its sequence and its time, as differences from the
	// previous change or from 0; its lane's ID; and its indexes in States and Peers.
	Changes []int64 `json:"changes,omitempty"`
}

func (s *Server) serveFeed(w http.ResponseWriter, r *http.Request) {
	var sent *snapshot
	stream(w, r, func() (update, <-chan struct{}) {
		now, changed := s.board.read()
		next := updateFrom(sent, now)
		sent = &now
		return next, changed
	})
}

func updateFrom(sent *snapshot, now snapshot) update {
	u := update{Status: now.status}
	changes := now.changes
	if sent != nil && sent.log == now.log && sent.start == now.start {
		changes = changes[len(sent.changes):]
	} else {
		u.Start = &now.start
	}
	var (
		states table[state]
		peers  table[string]
		before moment
	)
	for _, c := range changes {
		// A lane is sent with its first change: either its first commit, or the change that was carried over the start.
		if c.Seq == c.lane.ID || c.Seq <= now.start.Seq {
			u.Lanes = append(u.Lanes, c.lane)
		}
		u.Changes = append(u.Changes,
			int64(c.Seq-before.Seq), c.Time-before.Time, int64(c.lane.ID), states.place(c.state.Value()), peers.place(c.peer.Value()))
		before = c.moment
	}
	u.States, u.Peers = states.values, peers.values
	return u
}

// A table holds each value once.
type table[T comparable] struct {
	values []T
	places map[T]int64
}

func (t *table[T]) place(value T) int64 {
	place, known := t.places[value]
	if !known {
		if t.places == nil {
			t.places = map[T]int64{}
		}
		place = int64(len(t.values))
		t.values = append(t.values, value)
		t.places[value] = place
	}
	return place
}
