// Package controllertest runs a real controller and NATS server for a test, with
// fake cells.
package controllertest

import (
	"context"
	"log/slog"
	"testing"
	"time"

	"github.com/cellactor/cellactor/internal/control/config"
	"github.com/cellactor/cellactor/internal/control/controller"
	"github.com/cellactor/cellactor/internal/dev/testbed"
	"github.com/cellactor/cellactor/internal/provider"
	"github.com/cellactor/cellactor/internal/provider/fake"
	"github.com/cellactor/cellactor/internal/system/datadir"
)

// userAccounts is how many users a test can add, unless it sets Options.UserAccounts.
const userAccounts = 16

// Options are those of a controller on a free port, with a directory of its own. A restart loses its cells.
func Options(t testing.TB) controller.Options {
	options := controller.Options{
		Dir: datadir.Dir(t.TempDir()), Listen: "127.0.0.1:0", Config: config.Default(), Log: slog.New(slog.DiscardHandler),
	}
	options.Config.Provider, options.UserAccounts = fake.Name, userAccounts
	WrapProvider(&options, func(p provider.Provider) provider.Provider { return p })
	return options
}

// WrapProvider puts something between the controller and its fake cells. That hides Revive, so a restart loses the cells.
func WrapProvider(options *controller.Options, wrap func(provider.Provider) provider.Provider) {
	driver := fake.Driver()
	driver.Open = func(ctx context.Context, env provider.Env) (provider.Provider, error) {
		p, err := fake.Driver().Open(ctx, env)
		if err != nil {
			return nil, err
		}
		return struct {
			provider.Provider
			provider.Closer
		}{wrap(p), p.(provider.Closer)}, nil
	}
	options.Config.Drivers = []provider.Driver{driver, provider.NoneDriver()}
}

// KeepCells has the cells outlive a restart.
func KeepCells(options *controller.Options) {
	options.Config.Drivers = []provider.Driver{fake.Driver(), provider.NoneDriver()}
}

// Run starts a controller that stops when the test ends, or after a down. Each of prepare gets it before it starts.
func Run(t testing.TB, options controller.Options, prepare ...func(*controller.Controller)) *controller.Controller {
	t.Helper()
	c, err := Try(t, options, prepare...)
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
func Try(t testing.TB, options controller.Options, prepare ...func(*controller.Controller)) (*controller.Controller, error) {
	for deadline := time.Now().Add(testbed.Timeout); ; time.Sleep(100 * time.Millisecond) {
		c := controller.New(options)
		for _, f := range prepare {
			f(c)
		}
		if err := c.Start(t.Context()); options.NATS == "" || !controller.IsRetryable(err) || time.Now().After(deadline) {
			return c, err
		}
	}
}

// Start runs a controller with Options, and gives its data directory.
func Start(t testing.TB) datadir.Dir {
	t.Helper()
	return Run(t, Options(t)).Dir
}
