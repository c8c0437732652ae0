package idmap

import (
	"fmt"
	"strings"
	"testing"

	"github.com/moby/sys/user"
)

func TestGroupSpan(t *testing.T) {
	for groups, want := range map[string]string{
		"0 0 4294967295":             "0 2147483647",
		"0 1000 1":                   "0 0",
		"0 1000 1\n1 100000 65536":   "0 65536",
		"0 900000 1\n1 100000 65536": "1 65536",
	} {
		ranges, err := user.ParseIDMap(strings.NewReader(groups))
		if got := fmt.Sprint(Map{GIDs: ranges}.GroupSpan()); err != nil || got != want {
			t.Errorf("%q: got %s, want %s (%v)", groups, got, want, err)
		}
	}
}
