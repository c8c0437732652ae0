package natsserver

import (
	"cmp"
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
	"k8s.io/apimachinery/pkg/util/version"

	"github.com/cellactor/cellactor/internal/engine/backoff"
	"github.com/cellactor/cellactor/internal/system/disk"
	"github.com/cellactor/cellactor/internal/system/failover"
)

// Replicas is how many servers hold each stream of a cluster.
const Replicas = 3

// LeastVersion is that of the oldest server that the accounts' guards have been tested on.
const LeastVersion = "2.15.0"

const (
	// A server that is frozen or cut off closes nothing, so it is left after two pings without an answer.
	pingEvery   = time.Second
	dialTimeout = 2 * time.Second
	// pollWithin is how long the servers have to answer a question to them all.
	pollWithin  = 2 * time.Second
	surveyEvery = 2 * time.Second
	sweepEvery  = 10 * time.Second
)

// ClusterOptions say how to reach a cluster that cluster-config has described.
type ClusterOptions struct {
	// URL lists its servers.
	URL string
	// TLS verifies them.
	TLS  *tls.Config
	Keys Keys
	Log  *slog.Logger
}

type remote struct {
	ClusterOptions
	system *nats.Conn
	stop   context.CancelFunc
	// space is nil until a server has told its own.
	space atomic.Pointer[disk.Space]
}

// Dial refuses a cluster that could lose what it has acknowledged, and warns of a server that does not say.
func Dial(ctx context.Context, options ClusterOptions) (*Bus, error) {
	b, r := newBus(options.Keys, options.Log), &remote{ClusterOptions: options}
	b.servers = r
	var err error
	if r.system, err = b.connectAs(options.Keys.System); errors.Is(err, nats.ErrAuthorization) {
		return nil, fmt.Errorf("the servers at %s do not know this data directory's keys; start them with what cluster-config writes from it: %w",
			r.URL(), err)
	} else if err != nil {
		return nil, fmt.Errorf("connect to %s: %w", r.URL(), err)
	}
	if err := r.vet(r.survey(ctx)); err != nil {
		r.system.Close()
		return nil, err
	}
	ctx, r.stop = context.WithCancel(context.WithoutCancel(ctx))
	go r.keepSurveying(ctx)
	return b, nil
}

func (r *remote) URL() string { return r.ClusterOptions.URL }
func (*remote) Replicas() int { return Replicas }

func (r *remote) Space() (disk.Space, error) {
	if space := r.space.Load(); space != nil {
		return *space, nil
	}
	return disk.Space{}, errors.New("no server has said how full it is")
}

func (r *remote) Stop() {
	r.stop()
	r.system.Close()
}

func (r *remote) dial(options ...nats.Option) (*nats.Conn, error) {
	return nats.Connect(r.URL(), append(options,
		nats.Secure(r.TLS), nats.IgnoreDiscoveredServers(), nats.IgnoreAuthErrorAbort(), nats.Timeout(dialTimeout),
		nats.PingInterval(pingEvery), nats.MaxPingsOutstanding(2), nats.FlusherTimeout(2*pingEvery),
		// What was meant for then may do harm later.
		nats.ReconnectBufSize(-1),
	)...)
}

func (*remote) isClosed(connection) bool { return false }

// close may be lost. The next sweep makes up for that.
func (r *remote) close(c connection) {
	_ = r.system.PublishRequest("$SYS.REQ.SERVER."+c.server+".KICK", r.system.NewInbox(), fmt.Appendf(nil, `{"cid":%d}`, c.id))
}

// A report is one server's answer.
type report[T any] struct {
	Server server.ServerInfo `json:"server"`
	Data   *T                `json:"data"`
}

// poll asks every server, and gives the answers that come in time.
func poll[T any](ctx context.Context, r *remote, question, options string) (reports []report[T]) {
	ctx, cancel := context.WithTimeout(ctx, pollWithin)
	defer cancel()
	answers, err := r.system.SubscribeSync(r.system.NewInbox())
	if err != nil {
		return nil
	}
	defer answers.Unsubscribe() //nolint:errcheck // It fails only on a closed connection.
	err = r.system.PublishRequest("$SYS.REQ.SERVER.PING."+question, answers.Subject, []byte(options))
	for err == nil && len(reports) < r.size() {
		var answer *nats.Msg
		var one report[T]
		if answer, err = answers.NextMsgWithContext(ctx); err == nil && json.Unmarshal(answer.Data, &one) == nil && one.Data != nil {
			reports = append(reports, one)
		}
	}
	return reports
}

func (r *remote) size() int { return max(Replicas, strings.Count(r.URL(), ",")+1) }

// survey notes the room of the fullest server.
func (r *remote) survey(ctx context.Context) []report[server.JSInfo] {
	reports := poll[server.JSInfo](ctx, r, "JSZ", "{}")
	var spaces []disk.Space
	for _, one := range reports {
		limit := one.Data.Config.MaxStore
		if !one.Data.Disabled {
			spaces = append(spaces, disk.Space{Size: limit, Free: max(limit-int64(one.Data.Store), 0)})
		}
	}
	if len(spaces) > 0 {
		r.space.Store(new(slices.MinFunc(spaces, func(a, b disk.Space) int { return cmp.Compare(a.Room(), b.Room()) })))
	}
	return reports
}

func (r *remote) vet(reports []report[server.JSInfo]) error {
	var problems []error
	for _, one := range reports {
		if problem := unfit(one); problem != "" {
			problems = append(problems, fmt.Errorf("the NATS server %s %s", one.Server.Name, problem))
		}
	}
	if len(reports) < r.size() && len(problems) == 0 {
		r.Log.Warn("not every NATS server has answered, so it cannot be told whether all are new enough and sync each write",
			"answered", len(reports), "servers", r.size())
	}
	return errors.Join(problems...)
}

func unfit(one report[server.JSInfo]) string {
	switch v, err := version.ParseGeneric(one.Server.Version); {
	case err != nil || !v.AtLeast(version.MustParseGeneric(LeastVersion)):
		return fmt.Sprintf("has the version %s, and must have %s or later", one.Server.Version, LeastVersion)
	case one.Server.Cluster == "":
		return fmt.Sprintf("is in no cluster, and the log needs %d replicas; for one server, leave out --nats", Replicas)
	case !one.Data.Disabled && !one.Data.Config.SyncAlways:
		return "acknowledges writes before they are on disk; give its jetstream block sync_interval: always"
	}
	return ""
}

// keepSurveying also tells of a server that was not there to be refused at the start.
func (r *remote) keepSurveying(ctx context.Context) {
	watch, told := failover.Watch{Conn: r.system, After: 2 * surveyEvery}, map[string]bool{}
	for backoff.Sleep(ctx, surveyEvery) {
		sent, reports := time.Now(), r.survey(ctx)
		if 2*len(reports) > r.size() {
			watch.Answered()
		} else {
			watch.Unanswered(sent)
		}
		for _, one := range reports {
			if problem := unfit(one); problem != "" && !told[one.Server.ID] {
				told[one.Server.ID] = true
				r.Log.Error("the NATS server " + one.Server.Name + " " + problem)
			}
		}
	}
}
