// Package indexset holds a set of a Job's indexes as ranges, and reads and writes Kubernetes' text for it, such as "1,3-5,7".
package indexset

import (
	"fmt"
	"iter"
	"slices"
	"sort"
	"strconv"
	"strings"
)

// A Range includes both of its ends.
type Range struct{ First, Last int32 }

// A Set has ranges in order, with a gap between each two. No method changes it.
type Set []Range

// Parse reads indexes and ranges, which must rise and must not overlap.
func Parse(text string) (set Set, err error) {
	if text == "" {
		return nil, nil
	}
	for part := range strings.SplitSeq(text, ",") {
		from, to, isRange := strings.Cut(part, "-")
		if !isRange {
			to = from
		}
		first, firstErr := strconv.ParseUint(from, 10, 31)
		last, lastErr := strconv.ParseUint(to, 10, 31)
		next, end := Range{int32(first), int32(last)}, len(set)-1
		switch {
		case firstErr != nil || lastErr != nil:
			return nil, fmt.Errorf("%q is neither an index nor a range such as 3-5", part)
		case isRange && last <= first, end >= 0 && next.First <= set[end].Last:
			return nil, fmt.Errorf("the indexes must rise, and %q does not", part)
		case end >= 0 && next.First == set[end].Last+1:
			set[end].Last = next.Last
		default:
			set = append(set, next)
		}
	}
	return set, nil
}

// String writes a range of two as two indexes, as Kubernetes does.
func (s Set) String() string {
	parts := make([]string, len(s))
	for i, r := range s {
		switch r.Last - r.First {
		case 0:
			parts[i] = fmt.Sprint(r.First)
		case 1:
			parts[i] = fmt.Sprint(r.First, ",", r.Last)
		default:
			parts[i] = fmt.Sprint(r.First, "-", r.Last)
		}
	}
	return strings.Join(parts, ",")
}

// Len counts the indexes.
func (s Set) Len() (count int32) {
	for _, r := range s {
		count += r.Last - r.First + 1
	}
	return count
}

// All yields the indexes in order.
func (s Set) All() iter.Seq[int32] {
	return func(yield func(int32) bool) {
		for _, r := range s {
			for index := int64(r.First); index <= int64(r.Last); index++ {
				if !yield(int32(index)) {
					return
				}
			}
		}
	}
}

// search gives the place of the first range that does not end before an index.
func (s Set) search(index int32) int {
	return sort.Search(len(s), func(i int) bool { return s[i].Last >= index })
}

// Has reports whether an index is in the set.
func (s Set) Has(index int32) bool { return s.NextMissing(index) != index }

// NextMissing gives the lowest index from one on that the set lacks.
func (s Set) NextMissing(from int32) int32 {
	if at := s.search(from); at < len(s) && s[at].First <= from {
		return s[at].Last + 1
	}
	return from
}

// With gives the set and one more index.
func (s Set) With(index int32) Set {
	from := s.search(index - 1)
	to, joined := from, Range{index, index}
	for ; to < len(s) && s[to].First <= index+1; to++ {
		joined = Range{min(joined.First, s[to].First), max(joined.Last, s[to].Last)}
	}
	return slices.Concat(s[:from], Set{joined}, s[to:])
}

// Common counts the indexes that both sets have.
func (s Set) Common(other Set) (count int32) {
	for len(s) > 0 && len(other) > 0 {
		count += max(0, min(s[0].Last, other[0].Last)-max(s[0].First, other[0].First)+1)
		if s[0].Last < other[0].Last {
			s = s[1:]
		} else {
			other = other[1:]
		}
	}
	return count
}
