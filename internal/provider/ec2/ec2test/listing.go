package ec2test

import (
	"cmp"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

const maxFilterValues = 200

// fields gives an item's values by the name of a filter.
type fields[T any] map[string]func(T) []string

func one(value string) []string { return []string{value} }
func truth(value bool) []string { return one(strconv.FormatBool(value)) }

// among takes an empty list to mean everything.
func among(list []string, value string) bool { return len(list) == 0 || slices.Contains(list, value) }

func convert[From, To any](items []From, f func(From) To) []To {
	converted := make([]To, len(items))
	for n, item := range items {
		converted[n] = f(item)
	}
	return converted
}

// A listing is what a paged action picks from.
type listing[T any] struct {
	// all may only grow between pages, since a token is a place in it.
	all    []T
	keep   func(T) bool
	fields fields[T]
	tags   func(T) map[string]string
	// least and most bound MaxResults; a most of 0 is no bound.
	least, most int
}

func (l listing[T]) page(r request, size int) (items []T, next string, err error) {
	tests, err := l.filters(r)
	if err != nil {
		return nil, "", err
	}
	size = min(size, cmp.Or(l.most, size))
	if r.has("MaxResults") {
		asked := r.number("MaxResults", 0)
		if asked < max(l.least, 1) || l.most > 0 && asked > l.most {
			return nil, "", invalidValue("maxResults", r.get("MaxResults"))
		}
		size = min(size, asked)
	}
	start, err := strconv.Atoi(r.or("NextToken", "0"))
	if err != nil || start < 0 || start > len(l.all) {
		return nil, "", refuse("InvalidPaginationToken", "The pagination token is not valid")
	}
	for n, item := range l.all[start:] {
		if slices.ContainsFunc(tests, func(passes func(T) bool) bool { return !passes(item) }) {
			continue
		}
		if len(items) == size {
			return items, strconv.Itoa(start + n), nil
		}
		items = append(items, item)
	}
	return items, "", nil
}

func (l listing[T]) filters(r request) (tests []func(T) bool, err error) {
	if l.keep != nil {
		tests = append(tests, l.keep)
	}
	total := 0
	for _, filter := range r.members("Filter") {
		name, wanted := r.get(filter+".Name"), r.list(filter+".Value")
		total += len(wanted)
		if total > maxFilterValues {
			return nil, refuse("FilterLimitExceeded", "The maximum number of filter values specified on a single call is %d", maxFilterValues)
		}
		field := l.field(name)
		if field == nil {
			return nil, refuse("InvalidParameterValue", "The filter '%s' is invalid", name)
		}
		matches := matcher(wanted)
		tests = append(tests, func(item T) bool { return slices.ContainsFunc(field(item), matches) })
	}
	return tests, nil
}

func (l listing[T]) field(name string) func(T) []string {
	key, isTag := strings.CutPrefix(name, "tag:")
	if !isTag || l.tags == nil {
		return l.fields[name]
	}
	return func(item T) []string {
		if value, ok := l.tags(item)[key]; ok {
			return one(value)
		}
		return nil
	}
}

// matcher knows the wildcards * and ?.
func matcher(wanted []string) func(string) bool {
	if !strings.ContainsAny(strings.Join(wanted, ""), "*?") {
		return func(value string) bool { return slices.Contains(wanted, value) }
	}
	pattern := strings.NewReplacer(`\*`, ".*", `\?`, ".").Replace(strings.Join(convert(wanted, regexp.QuoteMeta), "|"))
	return regexp.MustCompile("^(?:" + strings.ToValidUTF8(pattern, ".") + ")$").MatchString
}
