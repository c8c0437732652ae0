package ledger

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/cellactor/cellactor/commands"
)

// A Grouping says who pays for a pod.
type Grouping func(Customer) commands.Payer

// ParseGrouping reads the By of a commands.CostQuery.
func ParseGrouping(by string) (Grouping, error) {
	switch key, byLabel := strings.CutPrefix(by, "label="); {
	case by == "pod" || by == "":
		return func(c Customer) commands.Payer {
			return commands.Payer{Namespace: c.Namespace, Pod: c.Name, UID: c.UID}
		}, nil
	case by == "namespace":
		return func(c Customer) commands.Payer { return commands.Payer{Namespace: c.Namespace} }, nil
	case by == "user":
		return func(c Customer) commands.Payer { return commands.Payer{User: c.By} }, nil
	case byLabel && len(validation.IsQualifiedName(key)) == 0:
		return func(c Customer) commands.Payer {
			value, has := c.Labels[key]
			return commands.Payer{Label: value, Unlabelled: !has}
		}, nil
	}
	return nil, fmt.Errorf("is pod, namespace, user or label=KEY with a label's key, not %q", by)
}

// A Tally adds up charges.
type Tally struct {
	By     Grouping
	Window Span
	// Namespaces and Selector, unless both are empty, limit the bill to the pods that match. Time that no pod pays for is then left out.
	Namespaces []string
	Selector   labels.Selector
	Bill       Bill
}

// Add takes the part of each charge that belongs on the bill.
func (t *Tally) Add(charges []Charge) {
	for _, charge := range charges {
		var payer commands.Payer
		picked := len(t.Namespaces) == 0 && t.Selector.Empty()
		if pod := charge.Pod; charge.Use == UsePod {
			payer = t.By(pod)
			picked = (len(t.Namespaces) == 0 || slices.Contains(t.Namespaces, pod.Namespace)) && t.Selector.Matches(labels.Set(pod.Labels))
		}
		payer.Use = string(charge.Use)
		if usage := charge.Usage(t.Window); picked && usage.Millis > 0 {
			t.Bill[payer] = t.Bill[payer].Plus(usage)
		}
	}
}

// A Bill has each payer's part.
type Bill map[commands.Payer]Usage

// A Row is one payer's part.
type Row struct {
	commands.Payer
	Usage
}

// Rows gives the pods' rows, the dearest first, and then those of the other uses.
func (b Bill) Rows() []Row {
	rows := make([]Row, 0, len(b))
	for payer, usage := range b {
		rows = append(rows, Row{payer, usage})
	}
	slices.SortFunc(rows, func(a, b Row) int {
		return cmp.Or(slices.Index(uses, Use(a.Use))-slices.Index(uses, Use(b.Use)),
			cmp.Compare(b.Dollars, a.Dollars), cmp.Compare(b.Millis, a.Millis), cmp.Compare(a.Namespace, b.Namespace),
			cmp.Compare(a.Pod, b.Pod), cmp.Compare(a.UID, b.UID), cmp.Compare(a.User, b.User), cmp.Compare(a.Label, b.Label))
	})
	return rows
}

// Total adds up rows.
func Total(rows []Row) (total Usage) {
	for _, row := range rows {
		total = total.Plus(row.Usage)
	}
	return total
}

// Cost gives a usage as users get it.
func (u Usage) Cost() commands.Cost {
	cost := commands.Cost{
		Seconds: float64(u.Millis) / 1000, UnpricedSeconds: float64(u.UnpricedMillis) / 1000,
		PricedDollars: math.Round(u.Dollars*1e12) / 1e12, // Further digits are rounding errors.
	}
	if u.UnpricedMillis == 0 {
		cost.Dollars = new(cost.PricedDollars)
	}
	return cost
}

// UsageOf undoes Usage.Cost.
func UsageOf(cost commands.Cost) Usage {
	return Usage{int64(math.Round(cost.Seconds * 1000)), int64(math.Round(cost.UnpricedSeconds * 1000)), cost.PricedDollars}
}
