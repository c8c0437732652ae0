package ui

import (
	"sync/atomic"

	"github.com/cellactor/cellactor/events"
	"github.com/cellactor/cellactor/internal/history/audit"
	"github.com/cellactor/cellactor/internal/history/ledger"
)

// A lane is the life of one object. A name that is used again gets another.
type lane struct {
	// ID is the sequence of its first commit.
	ID        uint64      `json:"id"`
	Kind      events.Kind `json:"kind"`
	Namespace string      `json:"namespace,omitempty"`
	Name      string      `json:"name"`
	UID       string      `json:"uid,omitempty"`
	// Created is the time of its first commit, and By the user who is responsible for it.
	Created int64  `json:"created"`
	By      string `json:"by,omitempty"`
	// Owner is the UID of a pod's Job, or of a Job's CronJob. Origin says in words what has made the object, if no user did.
	Owner  string `json:"owner,omitempty"`
	Origin string `json:"origin,omitempty"`
	// Index is set for a Job's pod.
	Index *int32 `json:"index,omitempty"`

	// charges has only the latest, since a later commit may decide who pays for an earlier moment.
	charges atomic.Pointer[[]charge]
}

func newLane(commit *audit.Commit, seen sight, entry *ledger.Entry) *lane {
	key := commit.Record.Key
	l := &lane{
		ID: commit.Record.Seq, Kind: key.Kind, Namespace: key.Namespace, Name: key.Name, UID: seen.uid,
		Created: commit.Time.UnixMilli(), Owner: seen.owner,
	}
	if entry == nil {
		return l
	}
	l.By = entry.By
	switch run := entry.Run; {
	case run == nil && entry.CronJob != "":
		l.Origin = "CronJob " + entry.CronJob
	case run == nil:
	case run.Origin.Job != "":
		l.Origin, l.Index = "Job "+run.Origin.Job, run.Origin.Index
	case run.Origin.DaemonSet != "":
		l.Origin = "DaemonSet " + run.Origin.DaemonSet
	case run.Origin.VirtualNode != "":
		l.Origin = "Kubernetes, through the node " + run.Origin.VirtualNode
	}
	return l
}

func (l *lane) key() events.Key {
	return events.Key{Kind: l.Kind, Namespace: l.Namespace, Name: l.Name}
}
