package fake_test

import (
	"log/slog"
	"sync"
	"testing"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/cellactor/cellactor/internal/agent"
	"github.com/cellactor/cellactor/internal/api/agentrpc"
	"github.com/cellactor/cellactor/internal/control/natsserver/natstest"
	"github.com/cellactor/cellactor/internal/dev/testbed"
	"github.com/cellactor/cellactor/internal/provider"
	"github.com/cellactor/cellactor/internal/provider/fake"
	"github.com/cellactor/cellactor/internal/provider/providertest"
)

type countingUplink struct {
	*fake.Shared
	mu    sync.Mutex
	boots map[string]int
}

func (u *countingUplink) Add(config agent.Config) error {
	u.mu.Lock()
	defer u.mu.Unlock()
	u.boots[config.Node]++
	return u.Shared.Add(config)
}

func TestContract(t *testing.T) {
	providertest.Run(t, func(t *testing.T) providertest.World {
		conn, err := natstest.Start(t, t.TempDir()).Connect(nats.CustomInboxPrefix(agentrpc.SharedInbox))
		testbed.Must(t, err)
		link := &countingUplink{Shared: fake.NewShared(conn, time.Hour, slog.New(slog.DiscardHandler)), boots: map[string]int{}}
		t.Cleanup(link.Close)
		// Fake cells live in their provider, so a cluster keeps the one that it has.
		clusters := map[string]*fake.Provider{}
		return providertest.World{
			Open: func(cluster string) provider.Provider {
				if clusters[cluster] == nil {
					clusters[cluster] = fake.New(link, time.Hour)
				}
				return clusters[cluster]
			},
			Crash: func(id string) {
				for _, p := range clusters {
					p.Crash(id)
				}
			},
			Boots: func(id string) int { return link.boots[id] },
		}
	})
}
