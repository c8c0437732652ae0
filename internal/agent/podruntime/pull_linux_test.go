package podruntime

import (
	"testing"

	"github.com/cellactor/cellactor/internal/agent/podruntime/image"
)

func TestAPullThatBeginsAnewShowsAFewTimes(t *testing.T) {
	mark := pullMark{reached: nothingShown}
	for i, step := range []struct {
		downloaded, total int64
		isNew             bool
	}{
		{0, 0, true}, {80, 100, true},
		{0, 0, false}, {80, 100, false}, // another try
		{5, 100, false}, {10, 100, true}, // the files have vanished
		{1, 50, false}, {2, 50, true}, // the tag has moved
		{0, 50, false}, {40, 50, true},
		{0, 50, false}, {40, 50, false}, {41, 50, true}, // no reset is left
	} {
		if got := mark.advance(image.Progress{Downloaded: step.downloaded, Total: step.total}); got != step.isNew {
			t.Errorf("step %d, %+v: got %v", i, step, got)
		}
	}
}
