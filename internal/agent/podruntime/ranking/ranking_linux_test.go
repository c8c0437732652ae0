package ranking

import (
	"os"
	"testing"

	"github.com/cellactor/cellactor/internal/dev/testbed"
)

func TestMain(m *testing.M) { os.Exit(testbed.Isolate(m)) }

func TestRuntimesOnOneDiskAgreeWhoGoesFirst(t *testing.T) {
	join := func(dir string) *Ranking {
		testbed.Must(t, os.MkdirAll(dir, 0o700))
		r, err := Join(dir)
		testbed.Must(t, err)
		t.Cleanup(r.Leave)
		return r
	}
	disk := testbed.SmallDisk(t, "size=1m")
	small, large := join(disk+"/one/cell"), join(disk+"/another")
	join(testbed.SmallDisk(t, "size=1m")).Evicting()
	for _, step := range []struct {
		what                  string
		do                    func()
		incomplete, outranked bool
	}{
		{"the other has yet to measure", func() { small.Score(1 << 20) }, true, false},
		{"the other is larger", func() { large.Score(1 << 40) }, false, true},
		{"the other is smaller", func() { large.Score(0) }, false, false},
		{"the other is evicting", large.Evicting, false, true},
		{"the other has gone", large.Leave, false, false},
	} {
		step.do()
		if small.Incomplete() != step.incomplete || small.Outranked() != step.outranked {
			t.Errorf("when %s: incomplete is %v, and outranked %v", step.what, small.Incomplete(), small.Outranked())
		}
	}
}
