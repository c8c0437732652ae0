// Package ui serves a read-only page of the pods, nodes, Jobs, CronJobs and quotas through time.
//
// It follows the log as any client may, and folds it by the controller's own rules.
// The page gets the state after each commit, so it needs no rules of its own.
package ui

import (
	"cmp"
	"context"
	"crypto/rand"
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/cellactor/cellactor/client"
	"github.com/cellactor/cellactor/internal/history/archive"
	"github.com/cellactor/cellactor/internal/history/audit"
)

// DefaultMaxCommits holds about 25,000 short-lived pods with their cells.
const DefaultMaxCommits = 400_000

const headerTimeout = 10 * time.Second

// Options say what to show, and where.
type Options struct {
	// Listen is a loopback address. Port 0 takes a free one.
	Listen string
	// Locate is asked before each connection, as a restarted controller may have moved.
	Locate func() (client.Config, error)
	// History gives the log with its archives.
	History func(*client.Client) (archive.Joined, error)
	// Since, if set, is where the timeline starts.
	Since audit.Moment
	// MaxCommits bounds the timeline, whose start moves on beyond so many commits of the objects that it shows.
	MaxCommits int
	// Warn hears of each outage, and of what the page cannot show.
	Warn func(string)
}

// A Server has its port, and answers once it serves.
type Server struct {
	options  Options
	listener net.Listener
	token    string
	board    board
}

// Listen takes the port.
func Listen(options Options) (*Server, error) {
	address, err := listenAddress(options.Listen)
	if err != nil {
		return nil, err
	}
	listener, err := net.ListenTCP("tcp", net.TCPAddrFromAddrPort(address))
	if err != nil {
		return nil, err
	}
	return &Server{options: options, listener: listener, token: rand.Text()}, nil
}

// listenAddress resolves no name, since a name could resolve to an address that is not loopback.
func listenAddress(text string) (netip.AddrPort, error) {
	literal := text
	if port, named := strings.CutPrefix(text, "localhost:"); named {
		literal = "127.0.0.1:" + port
	}
	address, err := netip.ParseAddrPort(literal)
	if err != nil || !address.Addr().IsLoopback() {
		return address, fmt.Errorf("%q is not a loopback address with a port, such as 127.0.0.1:8080; "+
			"to see the page from another machine, forward the port with ssh -L", text)
	}
	return address, nil
}

// URL holds the token, and so is a secret.
func (s *Server) URL() string { return fmt.Sprintf("http://%s/%s/", s.listener.Addr(), s.token) }

// Close gives back the port of a server that is not going to serve.
func (s *Server) Close() { s.listener.Close() }

// Serve follows the log and answers until the context ends.
func (s *Server) Serve(ctx context.Context) error {
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error { return newFollower(s.options, &s.board).run(ctx) })
	group.Go(func() error { return s.answer(ctx) })
	return group.Wait()
}

func (s *Server) answer(ctx context.Context) error {
	server := &http.Server{Handler: guard(s.token, s.routes()), ReadHeaderTimeout: headerTimeout}
	server.BaseContext = func(net.Listener) context.Context { return ctx } // Close does not end a WebSocket.
	defer context.AfterFunc(ctx, func() { server.Close() })()
	err := server.Serve(s.listener)
	return cmp.Or(ctx.Err(), err)
}
