// Package controllertest runs a real controller and NATS server for a test, with
// fake cells.
package controllertest

import (
	"log/slog"
	"testing"
	"time"

	"github.com/cellactor/cellactor/internal/config"
	"github.com/cellactor/cellactor/internal/controller"
	"github.com/cellactor/cellactor/internal/datadir"
	"github.com/cellactor/cellactor/internal/provider/fake"
	"github.com/cellactor/cellactor/internal/testbed"
)

// Options are those of a controller on a free port, with a directory of its own. A restart loses its cells.
func Options(t testing.TB) controller.Options {
	settings := config.Default()
	settings.Provider = fake.Name
	return controller.Options{
		Dir: datadir.Dir(t.TempDir()), Listen: "127.0.0.1:0", Config: settings, LoseFakeCells: true,
		Log: slog.New(slog.DiscardHandler),
	}
}

// Run starts a controller that stops when the test ends, or after a down.
func Run(t testing.TB, options controller.Options) *controller.Controller {
	t.Helper()
	c, err := Try(t, options)
	if err != nil {
		t.Fatalf("start the controller: %v", err)
	}
	t.Cleanup(c.Stop)
	over := t.Context().Done() // A fuzz test's may not be asked for once its inputs run.
	go func() {
		select {
		case <-c.Drained():
			c.Stop()
		case <-over:
		}
	}()
	return c
}

// Try starts one as up does: again, while a cluster is not ready for it. The caller stops it.
func Try(t testing.TB, options controller.Options) (c *controller.Controller, err error) {
	for deadline := time.Now().Add(testbed.Patience); ; time.Sleep(100 * time.Millisecond) {
		if c, err = controller.Start(t.Context(), options); options.NATS == "" || !controller.MayPass(err) || time.Now().After(deadline) {
			return c, err
		}
	}
}

// Start runs a controller with Options, and gives its data directory.
func Start(t testing.TB) datadir.Dir {
	t.Helper()
	return Run(t, Options(t)).Dir
}
