package client_test

import (
	"context"
	"log"
	"log/slog"
	"os"
	"testing"

	"github.com/cellactor/cellactor/internal/control/config"
	"github.com/cellactor/cellactor/internal/control/controller"
	"github.com/cellactor/cellactor/internal/provider/fake"
	"github.com/cellactor/cellactor/internal/system/datadir"
)

// TestMain does for the examples what cellactor up --provider fake and cellactor env do.
func TestMain(m *testing.M) {
	dir, err := os.MkdirTemp("", "cellactor-examples-")
	if err != nil {
		log.Fatal(err)
	}
	settings := config.Default(fake.Driver())
	settings.Provider = fake.Name
	c, err := controller.Start(context.Background(), controller.Options{
		Dir: datadir.Dir(dir), Listen: "127.0.0.1:0", Config: settings, Log: slog.New(slog.DiscardHandler),
	})
	if err != nil {
		log.Fatal(err)
	}
	os.Setenv("NATS_URL", c.URL())
	os.Setenv("NATS_NKEY", c.Dir.AdminKey())
	m.Run()
	c.Stop()
	os.RemoveAll(dir)
}
