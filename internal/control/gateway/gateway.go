// Package gateway is where NATS meets the actors: it checks what users and
// cells send, passes it on, and answers.
package gateway

import (
	"bytes"
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"log/slog"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"

	"github.com/nats-io/nats.go"
	corev1 "k8s.io/api/core/v1"

	"github.com/cellactor/cellactor/actors"
	"github.com/cellactor/cellactor/actors/roster"
	"github.com/cellactor/cellactor/commands"
	"github.com/cellactor/cellactor/eventlog"
	"github.com/cellactor/cellactor/events"
	"github.com/cellactor/cellactor/internal/api/auth/access"
	"github.com/cellactor/cellactor/internal/api/output"
	"github.com/cellactor/cellactor/internal/api/session"
	"github.com/cellactor/cellactor/internal/control/denials"
	"github.com/cellactor/cellactor/internal/control/filestore"
	"github.com/cellactor/cellactor/internal/control/indexer"
	"github.com/cellactor/cellactor/internal/control/leases"
	"github.com/cellactor/cellactor/internal/control/maintenance"
	"github.com/cellactor/cellactor/internal/control/readmodel"
	"github.com/cellactor/cellactor/internal/control/registry"
	"github.com/cellactor/cellactor/internal/control/vault"
	"github.com/cellactor/cellactor/internal/engine/reactor"
	"github.com/cellactor/cellactor/internal/history/archive/store"
	"github.com/cellactor/cellactor/internal/kube/manifest"
	"github.com/cellactor/cellactor/internal/provider"
)

const (
	commandPrefix = "cell.cmd."
	queryPrefix   = "cell.query."
	refusedPrefix = "cell.refused."
)

const (
	commandTimeout = 30 * time.Second
	maxHeaderText  = 512
)

// Users serves users' commands and queries.
type Users struct {
	Conn   *nats.Conn
	System *actors.System
	Store  *readmodel.Store
	// Events is read for the entities that have left the Store.
	Events   eventlog.Log
	Output   *output.Store
	Vault    *vault.Vault
	Archives *store.Store
	Indexer  *indexer.Indexer
	Files    *filestore.Store
	Catalog  func() provider.Catalog
	Sites    manifest.Sites
	// Cloud is nil unless cells are bought. Architecture is then set too, and answers as a protocol.AskArchitecture is answered.
	Cloud        provider.Cloud
	Architecture func(context.Context, *corev1.Pod) string
	// Sender gives the user that NATS authenticated, and reports false if the sender is not a user. Roster lists the users.
	Sender   func(*nats.Msg) (events.User, bool)
	Roster   func() roster.State
	AdminKey string
	// Active reports false while another controller may have taken over. Nothing is answered then.
	Active func() bool
	// CommandsPerSecond is each user's rate limit.
	CommandsPerSecond int
	MakeToken         TokenMaker
	// Closed gives an error while nothing can be created, and Crowded while a namespace can create no pod.
	Closed  func() error
	Crowded func(namespace string) error
	// RoomFor gives an error if a Job cannot be allowed so many more pods at once.
	RoomFor func(namespace string, pods int) (commands.Room, error)
	// Unwritable gives an error while nothing can be committed.
	Unwritable func() error
	Registry   *registry.Registry
	Archiver   *maintenance.Archiver
	Backups    *maintenance.Backups
	Shutdown   *maintenance.Shutdown
	Leases     *leases.Leases
	Denials    *denials.Recorder
	Log        *slog.Logger

	subscriptions []*nats.Subscription
	intake        intake
	lanes         lanes
	jobLocks      namespaceLocks
	// refusalLog keeps a flood of bare publishes out of the log.
	refusalLog      rate.Sometimes
	queries, relays atomic.Int64
}

// A command is a user's message on a subject under commandPrefix.
type command struct {
	ctx    context.Context
	body   []byte
	origin reactor.Origin
	user   events.User
	// home replaces the default namespace, unless it is empty.
	home string
	// rehearsal marks a dry run that the sender's later commands wait for.
	rehearsal bool
	// earlier counts the sender's commands about pods that are still under way.
	earlier *sync.WaitGroup
}

// A pending gives the reply to a command that is under way.
type pending func() commands.Reply

// Serve subscribes, and serves in the background until ctx ends. One user's commands reach the actors in
// the order of their arrival, and then wait for their answers concurrently. No user holds up another.
func (u *Users) Serve(ctx context.Context) error {
	u.intake.open(u.CommandsPerSecond)
	u.refusalLog.First = 100
	u.refusalLog.Interval = time.Second
	go u.passOn(ctx)
	handlers := map[string]nats.MsgHandler{
		commandPrefix + ">": u.onCommand, queryPrefix + ">": u.onQuery, session.Prefix + "*.*.*": u.onSession,
	}
	for subject, handle := range handlers {
		subscription, err := u.Conn.Subscribe(subject, handle)
		if err != nil {
			return err
		}
		u.subscriptions = append(u.subscriptions, subscription)
	}
	return nil
}

// Withdraw stops taking requests, and gives those in hand a short while to finish. A client then hears
// at once that nobody is there, and asks the next controller.
func (u *Users) Withdraw() {
	const limit = 500 * time.Millisecond
	for _, subscription := range u.subscriptions {
		_ = subscription.Drain() // Without a connection there is nothing to answer.
	}
	until := time.Now().Add(limit)
	for time.Now().Before(until) && (u.Busy() || slices.ContainsFunc(u.subscriptions, (*nats.Subscription).IsValid)) {
		time.Sleep(limit / 100)
	}
}

// Busy reports whether any command has yet to be answered.
func (u *Users) Busy() bool { return u.intake.busy() }

// onCommand reads no body, so that a refusal is quick however long the queue is.
func (u *Users) onCommand(msg *nats.Msg) {
	if !u.Active() {
		return
	}
	c, err := u.commandOf(msg)
	if err == nil {
		err = u.intake.admit(arrival{msg, c, time.Now()})
	}
	if err != nil && !errors.Is(err, errOvertaken) {
		u.reply(msg, refusal(err))
	}
}

func (u *Users) passOn(ctx context.Context) {
	for {
		select {
		case <-ctx.Done():
			return
		case a := <-u.intake.queue:
			u.lanes.run(a.user.Name, func() { u.carryOut(ctx, a) })
		}
	}
}

// carryOut returns once the command has been passed on, and answers it later.
func (u *Users) carryOut(ctx context.Context, a *arrival) {
	var cancel context.CancelFunc
	a.ctx, cancel = context.WithDeadline(ctx, a.at.Add(commandTimeout))
	wait, err := u.begin(a.msg, a.command)
	if err != nil {
		wait = func() commands.Reply { return refusal(err) }
	}
	changesPods := !a.origin.DryRun && (a.msg.Subject == commands.CreatePod || a.msg.Subject == commands.UpdatePod)
	if changesPods {
		a.earlier.Add(1)
	}
	go func() {
		defer cancel()
		u.reply(a.msg, wait())
		if changesPods {
			a.earlier.Done()
		}
		u.intake.leave(*a)
	}()
}

func (u *Users) begin(msg *nats.Msg, c command) (_ pending, err error) {
	defer survive(u.Log, msg, &err)
	if _, known := u.Sender(msg); !known { // The user was removed while the command waited.
		return nil, access.ErrNoUser
	}
	if err := cmp.Or(unavailable(c.ctx.Err()), u.whilePaused(msg.Subject), u.Unwritable()); err != nil {
		return nil, err
	}
	return routes[msg.Subject].command(u, c)
}

// serveAside answers a request on a goroutine of its own, unless limit such requests are already in hand.
func (u *Users) serveAside(msg *nats.Msg, count *atomic.Int64, limit int64, serve func(command) ([]byte, error)) {
	if msg.Reply == "" || !u.Active() {
		return
	}
	if count.Add(1) > limit {
		count.Add(-1)
		u.reply(msg, refusal(commands.Refuse(commands.Unavailable, "the controller has %d such requests in hand; try again", limit)))
		return
	}
	respond := func() (err error) {
		defer survive(u.Log, msg, &err)
		c, err := u.commandOf(msg)
		if err != nil {
			return err
		}
		var cancel context.CancelFunc
		c.ctx, cancel = context.WithTimeout(context.Background(), commandTimeout)
		defer cancel()
		body, err := serve(c)
		if err != nil || !u.Active() {
			return err
		}
		return msg.Respond(body)
	}
	go func() {
		defer count.Add(-1)
		if err := respond(); err != nil {
			u.reply(msg, refusal(err))
		}
	}()
}

// commandOf refuses what the sender's role does not allow. The command has no context yet.
func (u *Users) commandOf(msg *nats.Msg) (command, error) {
	user, known := u.Sender(msg)
	if !known {
		return command{}, access.ErrNoUser
	}
	c := command{body: msg.Data, user: user, origin: reactor.Origin{By: user.Name, Cause: "request:" + msg.Subject}}
	c.home = homeFor(user, msg.Subject)
	switch dryRun := header(msg, commands.HeaderDryRun); dryRun {
	case "", "false":
	case "true":
		c.origin.DryRun = true
	default:
		return c, commands.Refuse(commands.Invalid, "the header %s must be true or false, not %q", commands.HeaderDryRun, dryRun)
	}
	if id := header(msg, commands.HeaderMessageID); id != "" && !c.origin.DryRun {
		sum := sha256.Sum256([]byte(user.Name + " " + msg.Subject + " " + id))
		c.origin.Request = hex.EncodeToString(sum[:16])
	}
	return c, authorize(user, msg.Subject)
}

// header ignores case, so that a dry run that was typed by hand is still dry.
func header(msg *nats.Msg, name string) string {
	for key, values := range msg.Header {
		if strings.EqualFold(key, name) && len(values) > 0 {
			return values[0]
		}
	}
	return ""
}

func refusal(err error) commands.Reply {
	known, ok := errors.AsType[*commands.Error](err)
	if !ok {
		known = commands.Refuse(commands.Internal, "%v", err)
	}
	return commands.Reply{Error: known}
}

// unavailable makes a failure of the store a refusal that is worth a retry.
func unavailable(err error) error {
	if err == nil {
		return nil
	}
	return commands.Refuse(commands.Unavailable, "%v", err)
}

func (u *Users) reply(msg *nats.Msg, reply commands.Reply) {
	if !u.Active() {
		return
	}
	u.noteIfDenied(msg, reply.Error)
	if e := reply.Error; e != nil && msg.Reply == "" && mayQuoteSecret(msg, e) {
		reply.Error = &commands.Error{Code: e.Code, Message: "the manifest cannot be read; send it as a request to hear why"}
	}
	body, err := json.Marshal(reply)
	if err != nil {
		u.Log.Error("a reply cannot be encoded", "subject", msg.Subject, "error", err)
		return
	}
	out := &nats.Msg{Subject: msg.Reply, Data: body}
	if reply.Error != nil {
		oneLine := strings.Join(strings.Fields(reply.Error.Message), " ")
		out.Header = nats.Header{
			commands.HeaderError:     {strings.ToValidUTF8(oneLine[:min(len(oneLine), maxHeaderText)], "")},
			commands.HeaderErrorCode: {string(reply.Error.Code)},
		}
		if verb, isCommand := strings.CutPrefix(msg.Subject, commandPrefix); isCommand && msg.Reply == "" {
			out.Subject = refusedPrefix + verb
			u.refusalLog.Do(func() { u.Log.Warn("a command was refused", "subject", msg.Subject, "error", oneLine) })
		}
	}
	if out.Subject == "" {
		return
	}
	if err := u.Conn.PublishMsg(out); err != nil && !u.Conn.IsClosed() {
		u.Log.Warn("a reply could not be sent", "subject", msg.Subject, "error", err)
	}
}

// noteIfDenied sees every refusal, so no check of rights can forget to record its own.
func (u *Users) noteIfDenied(msg *nats.Msg, refusal *commands.Error) {
	if refusal == nil || refusal.Code != commands.Forbidden {
		return
	}
	if user, known := u.Sender(msg); known {
		u.Denials.NoteRequest(user, msg.Subject, msg.Data)
	}
}

// mayQuoteSecret reports whether a refusal is only for the sender's eyes: a
// parser's complaint can quote any part of a manifest, a password included.
func mayQuoteSecret(msg *nats.Msg, refusal *commands.Error) bool {
	aboutMetadata := strings.HasPrefix(refusal.Field, "metadata.name") || refusal.Field == "kind"
	return refusal.Code == commands.Invalid && !aboutMetadata &&
		(msg.Subject == commands.ApplySecret || bytes.Contains(msg.Data, []byte("Secret")) && refusal.Field == "")
}

// survive keeps one message from bringing the controller down. Defer it.
func survive(log *slog.Logger, msg *nats.Msg, err *error) {
	if cause := recover(); cause != nil {
		log.Error("a message caused a panic", "subject", msg.Subject, "panic", cause)
		*err = commands.Refuse(commands.Internal, "the controller failed on this message")
	}
}
