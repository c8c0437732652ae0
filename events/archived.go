package events

import "time"

// Archived stands in for all of its subject's earlier commits, which are in an archive
// and may be gone from the stream. It holds the little that must outlast them.
//
// The next commit of the subject starts with the same event again, so that it does
// not depend on this one, which is removed in its turn.
type Archived struct {
	// UIDs are those of a pod's name, none of which may run again.
	UIDs []string `json:"uids,omitempty"`
	// Machine, Ending and Epochs are a terminated cell's.
	Machine Machine           `json:"machine,omitzero"`
	Ending  *NodeEnding       `json:"ending,omitempty"`
	Epochs  map[string]uint64 `json:"epochs,omitempty"`
	// Requested is the sequence of a launch's LaunchRequested.
	Requested uint64 `json:"requested,omitempty"`
	// Below is a deleted Secret's or ConfigMap's: no values before it may be applied.
	Below uint64 `json:"below,omitempty"`
	// Receipts are for the commands that may still be repeated.
	Receipts []Receipt `json:"receipts,omitempty"`
}

// A Receipt is the first answer to a command that came with a Nats-Msg-Id.
type Receipt struct {
	Request   string    `json:"request"`
	Time      time.Time `json:"time"`
	UID       string    `json:"uid,omitempty"`
	Seq       uint64    `json:"seq"`
	Unchanged bool      `json:"unchanged,omitempty"`
}

func (Archived) event() {}
