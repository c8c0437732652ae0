// Package ledger folds the log into one short entry for each life of an object: who asked for it, which labels it had,
// how it ended and what it cost.
package ledger

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/labels"

	"github.com/cellactor/cellactor/events"
	"github.com/cellactor/cellactor/internal/api/protocol"
)

// An Entry is one life of a cell, or of an object that has labels. A name that is used again gets another entry.
// The fields of an entry and of its parts are all exported, so that it can be stored.
type Entry struct {
	Key events.Key
	UID string
	// First and Last are the sequences of its first and its latest commit.
	First, Last uint64
	// Life runs from the earliest time of its commits to the latest.
	Life   Span
	Closed bool
	// By is the user who created a pod, or who last applied any other object. What a Job, a CronJob or a DaemonSet makes has its user.
	By string
	// CronJob is set for a Job that a CronJob has made, and for that Job's pods.
	CronJob string
	// Labels has each set of labels that the object has had, the latest last.
	Labels []map[string]string
	// Run is set for a pod, and Cell for a cell.
	Run  *Run
	Cell *Cell
}

// CurrentLabels gives the latest labels.
func (e *Entry) CurrentLabels() map[string]string {
	if len(e.Labels) == 0 {
		return nil
	}
	return e.Labels[len(e.Labels)-1]
}

// EverMatched reports whether a selector has matched the object at any time. Relabelling thus hides nothing.
func (e *Entry) EverMatched(selector labels.Selector) bool {
	return slices.ContainsFunc(e.Labels, func(set map[string]string) bool { return selector.Matches(labels.Set(set)) })
}

// A Ledger has the entries that are open.
type Ledger struct {
	// PricesSet says that the setting prices has been seen to price a cell.
	PricesSet bool
	// Load, if set, gives an open entry that the ledger does not have in memory, or nil.
	Load func(events.Key) *Entry

	open map[events.Key]*Entry
}

// New gives the ledger before the first commit.
func New() *Ledger { return &Ledger{open: map[events.Key]*Entry{}} }

// Current gives an object's open entry, or nil.
func (l *Ledger) Current(key events.Key) *Entry {
	entry := l.open[key]
	if entry == nil && l.Load != nil {
		if entry = l.Load(key); entry != nil {
			l.open[key] = entry
		}
	}
	return entry
}

// Open gives the open entries that are in memory, the oldest first.
func (l *Ledger) Open() []*Entry {
	return slices.SortedFunc(maps.Values(l.open), func(a, b *Entry) int { return cmp.Compare(a.First, b.First) })
}

// Apply folds in the next commit. It gives the entry that the commit belongs to, or nil, and forgets an entry that has closed.
func (l *Ledger) Apply(commit events.Commit) *Entry {
	key := commit.Key()
	entry := l.Current(key)
	for _, event := range commit.Events {
		if begins(event, entry) {
			entry = &Entry{Key: key, UID: commit.UID, First: commit.Seq, Life: Span{commit.Time.UnixMilli(), commit.Time.UnixMilli()}}
			l.open[key] = entry
		}
		if entry != nil {
			l.apply(entry, event, commit)
		}
	}
	if entry == nil {
		return nil
	}
	entry.Last = commit.Seq
	entry.Life = Span{min(entry.Life.From, commit.Time.UnixMilli()), max(entry.Life.To, commit.Time.UnixMilli())}
	if entry.Closed {
		delete(l.open, key)
	}
	return entry
}

func begins(event events.Event, open *Entry) bool {
	switch e := event.(type) {
	case events.PodCreated:
		return e.Pod != nil
	case events.PodUpdated:
		return false
	case events.NodeRegistered:
		return !e.Machine.IsHost()
	case events.NodeEnding: // A terminated cell has turned up again. Its price was forgotten with it.
		return open == nil && e.Reason == protocol.EndOrphaned
	}
	_, applied := LabelsOf(event)
	return applied && (open == nil || open.Closed)
}

func (l *Ledger) apply(entry *Entry, event events.Event, in events.Commit) {
	if set, applied := LabelsOf(event); applied {
		entry.Labels = append(slices.DeleteFunc(entry.Labels, func(old map[string]string) bool { return maps.Equal(old, set) }), set)
	}
	switch entry.Key.Kind {
	case events.KindPod:
		l.applyToRun(entry, event, in)
	case events.KindNode:
		l.applyToCell(entry, event, in)
	default:
		l.noteUser(entry, event, in)
	}
	entry.Closed = entry.Closed || Ends(event)
}

func (l *Ledger) noteUser(entry *Entry, event events.Event, in events.Commit) {
	_, applied := LabelsOf(event)
	if _, retried := event.(events.JobRetried); applied || retried {
		entry.By = in.By
	}
	if job, is := event.(events.JobApplied); is && job.Scheduled != nil {
		entry.CronJob = job.Scheduled.CronJob
		l.inherit(entry, events.KindCronJob, entry.CronJob)
	}
}

// inherit gives an entry the user of the object that made it.
func (l *Ledger) inherit(entry *Entry, kind events.Kind, name string) {
	if maker := l.Current(events.Key{Kind: kind, Namespace: entry.Key.Namespace, Name: name}); maker != nil {
		entry.By = maker.By
		entry.CronJob = cmp.Or(entry.CronJob, maker.CronJob)
	}
}

// Charges gives what an entry has cost: all of a cell's time, or a pod's time on priced hosts. What has not ended is charged until now.
func (l *Ledger) Charges(entry *Entry, now time.Time) []Charge {
	switch {
	case entry.Cell != nil:
		return entry.Cell.Charges(entry.Key.Name, now, entry.Cell.PricesSet || !entry.Closed && l.PricesSet)
	case entry.Run != nil:
		return entry.Run.hostCharges(now)
	}
	return nil
}
