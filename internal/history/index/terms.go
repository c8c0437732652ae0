package index

import (
	"bytes"
	"fmt"
	"hash/fnv"
	"math"
	"slices"

	"go.etcd.io/bbolt"
	"k8s.io/apimachinery/pkg/selection"

	"github.com/cellactor/cellactor/commands"
	"github.com/cellactor/cellactor/events"
	"github.com/cellactor/cellactor/internal/history/ledger"
)

// A term is the hash of something that entries are looked up by. Terms only narrow a search, and
// each entry that is found is checked, so two that collide do no harm.
type term uint64

func termOf(field, value string) term {
	hash := fnv.New64a()
	hash.Write([]byte(field + ":" + value))
	return term(hash.Sum64())
}

var (
	openTerm    = termOf("open", "")
	expiredTerm = termOf("expired", "")
	// chargedTerm is for the entries that have charges.
	chargedTerm = termOf("charged", "")
)

func kindTerm(kind events.Kind) term            { return termOf("kind", string(kind)) }
func namespaceTerm(namespace string) term       { return termOf("namespace", namespace) }
func userTerm(user string) term                 { return termOf("user", user) }
func outcomeTerm(outcome commands.Outcome) term { return termOf("outcome", string(outcome)) }
func labelTerm(key, value string) term          { return termOf("label", key+"="+value) }
func labelKeyTerm(key string) term              { return termOf("label", key) }

// A closed entry has a term for each block into which it has lasted. So that those are few, a long life
// counts in larger units: each level's are 16 times those of the level below.
const levels, levelBits = 8, 4

func carriedTerm(level int, unit uint64) term { return termOf("carried", fmt.Sprint(level, "/", unit)) }

func carriedTerms(entry *ledger.Entry) (terms []term) {
	first, last, level := entry.First/blockCommits+1, entry.Last/blockCommits, 0
	for last > first+1<<levelBits && level < levels-1 {
		first, last, level = first>>levelBits, last>>levelBits, level+1
	}
	for unit := first; unit <= last; unit++ {
		terms = append(terms, carriedTerm(level, unit))
	}
	return terms
}

// carriedInto gives the terms of which each entry has one that began before a block, and lasted into it.
func carriedInto(block uint64) []term {
	terms := []term{openTerm}
	for level := range levels {
		terms = append(terms, carriedTerm(level, block>>(level*levelBits)))
	}
	return terms
}

// termsOf gives an entry's terms in order. A cell has the namespace and the labels of the pod that pays for it.
func termsOf(entry *ledger.Entry) []term {
	terms := []term{kindTerm(entry.Key.Kind)}
	namespace, sets := entry.Key.Namespace, entry.Labels
	if cell := entry.Cell; cell != nil {
		namespace, sets = cell.Payer.Namespace, []map[string]string{cell.Payer.Labels}
		terms = append(terms, chargedTerm)
	}
	if run := entry.Run; run != nil {
		terms = append(terms, userTerm(entry.By), outcomeTerm(run.Outcome()))
		if run.Expired {
			terms = append(terms, expiredTerm)
		}
		if len(run.Stays) > 0 {
			terms = append(terms, chargedTerm)
		}
	}
	terms = append(terms, namespaceTerm(namespace))
	for _, set := range sets {
		for key, value := range set {
			terms = append(terms, labelKeyTerm(key), labelTerm(key, value))
		}
	}
	if entry.Closed {
		terms = append(terms, carriedTerms(entry)...)
	} else {
		terms = append(terms, openTerm)
	}
	slices.Sort(terms)
	return slices.Compact(terms)
}

// A clause gives the least ID from one on that it admits, or none. It is asked with rising IDs.
type clause func(from uint64) uint64

const none = math.MaxUint64

// anyOf admits the entries that have one of the terms.
func anyOf(bucket *bbolt.Bucket, terms ...term) clause {
	cursor, next := bucket.Cursor(), make([]uint64, len(terms))
	return func(from uint64) uint64 {
		for i, t := range terms {
			if next[i] >= from {
				continue
			}
			next[i] = none
			sought := keyOf(uint64(t), from)
			if key, _ := cursor.Seek(sought); bytes.HasPrefix(key, sought[:8]) {
				next[i] = lastOf(key)
			}
		}
		return slices.Min(next)
	}
}

// agree gives the least ID from one on that all clauses admit.
func agree(clauses []clause, from uint64) uint64 {
	for i, agreed := 0, 0; agreed < len(clauses) && from != none; i = (i + 1) % len(clauses) {
		if next := clauses[i](from); next != from {
			from, agreed = next, 0
		}
		agreed++
	}
	return from
}

// clausesOf narrows a search to a scope's namespaces and labels. What a selector rules out narrows nothing.
func clausesOf(bucket *bbolt.Bucket, scope ledger.Scope) (clauses []clause) {
	var namespaces []term
	for _, namespace := range scope.Namespaces {
		namespaces = append(namespaces, namespaceTerm(namespace))
	}
	if len(namespaces) > 0 {
		clauses = append(clauses, anyOf(bucket, namespaces...))
	}
	requirements, _ := scope.Selector.Requirements()
	for _, r := range requirements {
		switch r.Operator() {
		case selection.Equals, selection.DoubleEquals, selection.In:
			var terms []term
			for _, value := range r.ValuesUnsorted() {
				terms = append(terms, labelTerm(r.Key(), value))
			}
			clauses = append(clauses, anyOf(bucket, terms...))
		case selection.Exists, selection.GreaterThan, selection.LessThan:
			clauses = append(clauses, anyOf(bucket, labelKeyTerm(r.Key())))
		}
	}
	return clauses
}
