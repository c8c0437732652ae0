package indexset_test

import (
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/cellactor/cellactor/internal/kube/indexset"
)

func TestTheTextIsKubernetes(t *testing.T) {
	for text, want := range map[string]string{"": "", "7": "7", "0-1": "0,1", "1,2,3,5-9,10,12": "1-3,5-10,12"} {
		if set, err := indexset.Parse(text); err != nil || set.String() != want {
			t.Errorf("%q gives %q, %v", text, set, err)
		}
	}
	for _, text := range []string{",", "1,", "a", "-1", "3-3", "5-3", "1-4,4", "2,1", "1-2-3", " 1", "+1", "2147483648"} {
		if set, err := indexset.Parse(text); err == nil {
			t.Errorf("%q gives %q", text, set)
		}
	}
}

func TestASetAgreesWithAList(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	others, _ := indexset.Parse("3-9,20,30-35")
	for range 50 {
		var set indexset.Set
		var list []int32
		for range 40 {
			index := random.Int32N(40)
			before, text := set, set.String()
			if set.Has(index) != slices.Contains(list, index) {
				t.Fatalf("%s is wrong about %d", set, index)
			}
			set, list = set.With(index), slices.Compact(slices.Sorted(slices.Values(append(list, index))))
			common := slices.DeleteFunc(slices.Clone(list), func(i int32) bool { return !others.Has(i) })
			parsed, _ := indexset.Parse(set.String())
			if !slices.Equal(slices.Collect(set.All()), list) || int(set.Len()) != len(list) || int(set.Common(others)) != len(common) ||
				!slices.Equal(parsed, set) || before.String() != text {
				t.Fatalf("%s with %d gives %v, want %v", text, index, []indexset.Range(set), list)
			}
		}
	}
}
