package index

import (
	"slices"
	"time"

	"github.com/cellactor/cellactor/commands"
	"github.com/cellactor/cellactor/events"
	"github.com/cellactor/cellactor/internal/history/ledger"
)

// A page ends at whichever limit comes first.
const (
	pageBytes = 512 << 10
	// rowBytes is about the size of a row, without its texts.
	rowBytes   = 450
	pagePayers = 1000
)

var pageSequences = 40_000

// Runs answers commands.ListRuns.
func (x *Index) Runs(filter ledger.RunFilter, now time.Time) (page commands.RunPage, err error) {
	page.Items = []commands.Run{}
	err = x.view(func(r reader) error {
		if err := filter.CheckEnd(r.head.Through); err != nil {
			return err
		}
		clauses := []clause{r.anyOf(kindTerm(events.KindPod))}
		if filter.By != "" {
			clauses = append(clauses, r.anyOf(userTerm(filter.By)))
		}
		if filter.Outcome != "" {
			clauses = append(clauses, r.anyOf(outcomeTerm(filter.Outcome)))
		}
		if filter.Expired {
			clauses = append(clauses, r.anyOf(expiredTerm))
		}
		size := 0
		page.HistoryPage, err = r.search(filter.Scope, clauses, func(entry *ledger.Entry) (bool, error) {
			if !filter.Picks(entry) {
				return false, nil
			}
			paid, err := r.paidBy(entry, now)
			page.Items = append(page.Items, entry.Row(paid, now))
			size += sizeOf(page.Items[len(page.Items)-1])
			return size >= pageBytes, err
		})
		return err
	})
	return page, err
}

func sizeOf(run commands.Run) int {
	size := rowBytes + len(run.Name) + len(run.Image) + len(run.Message)
	for _, word := range run.Command {
		size += len(word) + len(`"",`)
	}
	for key, value := range run.Labels {
		size += len(key) + len(value) + len(`"":"",`)
	}
	return size
}

func (r reader) charges(entry *ledger.Entry, now time.Time) []ledger.Charge {
	return (&ledger.Ledger{PricesSet: r.head.PricesSet}).Charges(entry, now)
}

func (r reader) paidBy(pod *ledger.Entry, now time.Time) (ledger.Usage, error) {
	charges := r.charges(pod, now)
	for _, id := range pod.Run.Cells {
		cell, err := r.entry(id)
		if err != nil {
			return ledger.Usage{}, err
		}
		charges = append(charges, r.charges(cell, now)...)
	}
	return ledger.PaidBy(pod.UID, charges), nil
}

// Cost answers commands.GetCost, for a scope whose bounds are times.
func (x *Index) Cost(scope ledger.Scope, by ledger.Grouping, now time.Time) (page commands.CostPage, err error) {
	tally := scope.Tally(by)
	err = x.view(func(r reader) error {
		page.HistoryPage, err = r.search(scope, []clause{r.anyOf(chargedTerm)}, func(entry *ledger.Entry) (bool, error) {
			tally.Add(r.charges(entry, now))
			return len(tally.Bill) >= pagePayers, nil
		})
		return err
	})
	page.Rows = []commands.CostRow{}
	for _, row := range tally.Bill.Rows() {
		page.Rows = append(page.Rows, commands.CostRow{Payer: row.Payer, Cost: row.Cost()})
	}
	return page, err
}

// Find answers commands.FindCommits.
func (x *Index) Find(scope ledger.Scope, kind events.Kind) (page commands.SequencePage, err error) {
	var kinds []term
	for _, labelled := range ledger.LabelledKinds {
		if kind == "" || kind == labelled {
			kinds = append(kinds, kindTerm(labelled))
		}
	}
	if len(kinds) == 0 {
		return page, commands.RefuseField("kind", "is one of %v, not %q", ledger.LabelledKinds, kind)
	}
	err = x.view(func(r reader) error {
		within, err := r.stretchOf(scope)
		page.After, page.Through, page.Last = within.from-1, within.through, r.head.Through
		if err != nil || kind == "" && scope.LabelSelector == "" {
			return err
		}
		start, _ := r.placeOf(scope) // The search refuses a bad one.
		var rest place
		page.HistoryPage, err = r.search(scope, []clause{r.anyOf(kinds...)}, func(entry *ledger.Entry) (_ bool, err error) {
			rest = place{id: entry.First}
			if entry.First == start.id {
				rest = start
			}
			if !scope.Existed(entry) || !slices.Contains(kinds, kindTerm(entry.Key.Kind)) {
				rest.seq = 0
				return false, nil
			}
			rest.seq, err = r.appendCommits(&page, rest)
			return rest.seq > 0, err
		})
		if rest.seq > 0 {
			page.Continue = rest.String()
		}
		return err
	})
	return page, err
}
