package fleet

import (
	"slices"

	"github.com/cellactor/cellactor/actors/daemonset"
	"github.com/cellactor/cellactor/actors/launch"
	"github.com/cellactor/cellactor/actors/node"
	"github.com/cellactor/cellactor/actors/pod"
	"github.com/cellactor/cellactor/events"
	"github.com/cellactor/cellactor/internal/protocol"
	"github.com/cellactor/cellactor/internal/reactor"
	"github.com/cellactor/cellactor/internal/shell"
)

// concerns spares an in-memory actor a summary that it would make nothing of. Before is nil unless it was live.
func concerns(watcher reactor.Address, before, summary protocol.Summary) bool {
	switch now := summary.(type) {
	case protocol.PodSummary:
		switch was, _ := before.(protocol.PodSummary); watcher {
		case protocol.Daemons:
			return now.Daemon != nil || was.Daemon != nil
		case protocol.Healthcheck:
			return now.Dispatched || was.Dispatched || now.CannotOverlap || was.CannotOverlap
		}
	case protocol.NodeSummary:
		switch watcher {
		case protocol.Registrar:
			return now.Machine.IsHost()
		case protocol.Inventory:
			return before == nil || !now.Live()
		}
	}
	return true
}

// brief tells a new in-memory actor how things stand.
func (f *Fleet) brief(address reactor.Address, r reactor.Reactor) reactor.Reactor {
	for _, summary := range f.summariesWhere(func(key events.Key, summary protocol.Summary) bool {
		return f.entities[key.Kind].watchedBy(address) && concerns(address, nil, summary)
	}) {
		r.Receive(reactor.Request{Message: summary, Reply: reactor.NoReply})
	}
	return r
}

// Summaries gives that of each live entity, in order.
func (f *Fleet) Summaries() []protocol.Summary {
	return f.summariesWhere(func(events.Key, protocol.Summary) bool { return true })
}

func (f *Fleet) summariesWhere(wanted func(events.Key, protocol.Summary) bool) (summaries []protocol.Summary) {
	type entry struct {
		key     events.Key
		summary protocol.Summary
	}
	f.mu.Lock()
	entries := make([]entry, 0, len(f.summaries))
	for key, summary := range f.summaries {
		entries = append(entries, entry{key, summary})
	}
	f.mu.Unlock()
	entries = slices.DeleteFunc(entries, func(e entry) bool { return !wanted(e.key, e.summary) })
	slices.SortFunc(entries, func(a, b entry) int { return a.key.Compare(b.key) })
	for _, e := range entries {
		summaries = append(summaries, e.summary)
	}
	return summaries
}

func (f *Fleet) remember(key events.Key, summary protocol.Summary) (before protocol.Summary) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if before = f.summaries[key]; summary.Live() {
		f.summaries[key] = summary
	} else {
		delete(f.summaries, key)
	}
	return before
}

// A quarantined entity answers nobody, so its summary asks for nothing.

func summarizePod(fold shell.Fold[pod.State]) protocol.Summary {
	if fold.State.Pod == nil {
		return nil
	}
	summary := fold.State.Summary()
	if fold.Quarantine != "" {
		summary.Wants, summary.Dispatched = 0, false
	}
	return summary
}

func summarizeNode(fold shell.Fold[node.State]) protocol.Summary {
	summary := fold.State.Summary()
	switch {
	case fold.Quarantine != "":
		summary.Machine.ID, summary.Node.Name, summary.Quarantined, summary.Ending = fold.Key.Name, fold.Key.Name, true, nil
	case !fold.State.Exists():
		return nil
	}
	return summary
}

func summarizeLaunch(fold shell.Fold[launch.State]) protocol.Summary {
	summary := fold.State.Summary()
	summary.ID, summary.Open = fold.Key.Name, summary.Open && fold.Quarantine == ""
	return summary
}

func summarizeDaemonSet(fold shell.Fold[daemonset.State]) protocol.Summary {
	if fold.State.Set == nil {
		return nil
	}
	summary := fold.State.Summary()
	summary.Quarantined = fold.Quarantine != ""
	return summary
}
