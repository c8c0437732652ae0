package ui

import "net/http"

// An update brings a page up to a snapshot. The first has everything, and the others what is new.
type update struct {
	Status status `json:"status"`
	// Start, if set, has the page drop what it has.
	Start *moment `json:"start,omitempty"`
	// Lanes are those that the page does not have.
	Lanes  []*lane  `json:"lanes,omitempty"`
	States []state  `json:"states,omitempty"`
	Peers  []string `json:"peers,omitempty"`
	// Changes has five numbers for each: how far its sequence and its time are from those of
	// the one before, or from 0; its lane's ID; and its places in States and Peers.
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
	u, changes := update{Status: now.status}, now.changes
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
		// A lane's first change is that of its first commit, or the one carried over the start.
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
		t.values, t.places[value] = append(t.values, value), place
	}
	return place
}
