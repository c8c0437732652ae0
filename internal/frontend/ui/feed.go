package ui

import "net/http"

// An update brings a page up to a snapshot. The first update has everything, and later updates have what is new.
type update struct {
	Status status `json:"status"`
	// Now is the time by the controller's clock.
	Now int64 `json:"now"`
	// Start, if set, tells the page to drop its data and start at this moment.
	Start *moment `json:"start,omitempty"`
	// Lanes are the lanes that the page does not have yet.
	Lanes  []*lane  `json:"lanes,omitempty"`
	States []state  `json:"states,omitempty"`
	Peers  []string `json:"peers,omitempty"`
	// Labels has sets of labels, each as "key=value,key=value".
	Labels []string `json:"labels,omitempty"`
	// Charges replaces those of some lanes, by their IDs.
	Charges map[uint64][]charge `json:"charges,omitempty"`
	// Changes has six numbers for each change: its sequence and its time, as differences from the
	// previous change or from 0; its lane's ID; and its indexes in States, Peers and Labels.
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
	u := update{Status: now.status, Now: now.clock.now().UnixMilli(), Charges: map[uint64][]charge{}}
	changes := now.changes
	if sent != nil && sent.log == now.log && sent.start == now.start && sent.priced == now.priced {
		changes = changes[len(sent.changes):]
	} else {
		u.Start = &now.start
	}
	var (
		states        table[state]
		peers, labels table[string]
		before        moment
	)
	for _, c := range changes {
		// A lane is sent with its first change: either its first commit, or the change that was carried over the start.
		if c.Seq == c.lane.ID || c.Seq <= now.start.Seq {
			u.Lanes = append(u.Lanes, c.lane)
		}
		if charges := c.lane.charges.Load(); charges != nil {
			u.Charges[c.lane.ID] = *charges
		}
		u.Changes = append(u.Changes, int64(c.Seq-before.Seq), c.Time-before.Time, int64(c.lane.ID),
			states.place(c.state.Value()), peers.place(c.peer.Value()), labels.place(c.labels.Value()))
		before = c.moment
	}
	u.States, u.Peers, u.Labels = states.values, peers.values, labels.values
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
