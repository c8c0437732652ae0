package controller_test

import (
	"testing"

	"github.com/cellactor/cellactor/internal/control/config"
	"github.com/cellactor/cellactor/internal/dev/testbed"
)

func TestATrialCellCountsThoughItCameBeforeTheWait(t *testing.T) {
	r := start(t, func(o *setup) { o.Config.WarmPools = []config.WarmPool{{Count: 1}} })
	first, err := r.controller.AwaitCell(t.Context())
	testbed.Must(t, err)
	if again, err := r.controller.AwaitCell(t.Context()); err != nil || again.ID != first.ID {
		t.Errorf("got %q, %v; want %q", again.ID, err, first.ID)
	}
}
