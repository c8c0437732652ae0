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
	"github.com/cellactor/cellactor/internal/access"
	"github.com/cellactor/cellactor/internal/manifest"
	"github.com/cellactor/cellactor/internal/output"
	"github.com/cellactor/cellactor/internal/provider"
	"github.com/cellactor/cellactor/internal/reactor"
	"github.com/cellactor/cellactor/internal/session"
	"github.com/cellactor/cellactor/internal/vault"
	"github.com/cellactor/cellactor/internal/view"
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
	Store  *view.Store
	// Events has what has left the Store.
	Events  eventlog.Log
	Output  *output.Store
	Vault   *vault.Vault
	Catalog func() provider.Catalog
	Sites   manifest.Sites
	// Cloud is nil unless cells are bought. Architecture then answers as to a
	// protocol.AskArchitecture.
	Cloud        provider.Cloud
	Architecture func(context.Context, *corev1.Pod) string
	// Sender gives who NATS authenticated, and reports false for anybody else. Roster lists them.
	Sender   func(*nats.Msg) (events.User, bool)
	Roster   func() roster.State
	AdminKey string
	// Active reports false while another controller may have taken over. Nothing is answered then.
	Active func() bool
	// CommandsPerSecond is each user's allowance.
	CommandsPerSecond int
	Invite            Inviter
	// Closed says why nothing can be created now, if that is so, and Crowded why no pod can.
	Closed, Crowded func() error
	Cluster         Cluster
	Log             *slog.Logger

	subscriptions []*nats.Subscription
	intake        intake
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
	// rehearsal marks a dry run that every other command waits for.
	rehearsal bool
}

// A pending gives the reply to a command that is under way.
type pending func() commands.Reply

// Serve subscribes, and works until ctx ends. Commands are passed on in the order of
// their arrival, and only wait for their answers side by side.
func (u *Users) Serve(ctx context.Context) error {
	u.intake.open(u.CommandsPerSecond)
	u.refusalLog.First, u.refusalLog.Interval = 100, time.Second
	go u.passOn(ctx)
	for subject, handle := range map[string]nats.MsgHandler{commandPrefix + ">": u.onCommand, queryPrefix + ">": u.onQuery, session.Prefix + "*.*.*": u.onSession} {
		subscription, err := u.Conn.Subscribe(subject, handle)
		if err != nil {
			return err
		}
		u.subscriptions = append(u.subscriptions, subscription)
	}
	return nil
}

// Withdraw answers what has come, for a short while, and takes no more. A client
// then hears that nobody is there, rather than wait, and asks the next controller.
func (u *Users) Withdraw() {
	const limit = 500 * time.Millisecond
	for _, subscription := range u.subscriptions {
		_ = subscription.Drain() // Without a connection there is nothing to answer.
	}
	for until := time.Now().Add(limit); time.Now().Before(until) && (u.Busy() || slices.ContainsFunc(u.subscriptions, (*nats.Subscription).IsValid)); {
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
			var cancel context.CancelFunc
			a.ctx, cancel = context.WithDeadline(ctx, a.at.Add(commandTimeout))
			wait, err := u.begin(a.msg, a.command)
			if err != nil {
				wait = func() commands.Reply { return refusal(err) }
			}
			go func() {
				defer cancel()
				u.reply(a.msg, wait())
				u.intake.leave(*a)
			}()
		}
	}
}

func (u *Users) begin(msg *nats.Msg, c command) (_ pending, err error) {
	defer survive(u.Log, msg, &err)
	if _, known := u.Sender(msg); !known { // They have been removed while it waited.
		return nil, access.ErrNoUser
	}
	if err := cmp.Or(unavailable(c.ctx.Err()), u.whilePaused(msg.Subject)); err != nil {
		return nil, err
	}
	switch msg.Subject {
	case commands.CreatePod:
		return u.applyPods(c, u.createPod)
	case commands.UpdatePod:
		return u.applyPods(c, u.updatePod)
	case commands.DeletePod:
		return u.deletePod(c)
	case commands.ApplySecret:
		return u.applyValues(c, events.KindSecret)
	case commands.ApplyConfigMap:
		return u.applyValues(c, events.KindConfigMap)
	case commands.DeleteSecret:
		return u.deleteValues(c, events.KindSecret)
	case commands.DeleteConfigMap:
		return u.deleteValues(c, events.KindConfigMap)
	case commands.ApplyDaemonSet:
		return u.applyDaemonSet(c)
	case commands.DeleteDaemonSet:
		return u.deleteDaemonSet(c)
	case commands.RegisterNode, commands.LabelNode, commands.TaintNode, commands.CordonNode, commands.UncordonNode, commands.DrainNode, commands.DeleteNode:
		return u.commandNode(c, msg.Subject)
	case commands.CreateToken:
		return u.createToken(c)
	case commands.AddUser:
		return u.addUser(c)
	case commands.RemoveUser:
		return u.removeUser(c)
	case commands.Down:
		return u.down(c)
	case commands.RecordArchive:
		return u.archive(c)
	case commands.ReadBackup:
		return u.backup(c)
	case commands.Resume:
		return u.resume(c)
	}
	return nil, commands.Refuse(commands.Invalid, "there is no command %q", msg.Subject)
}

// serveAside answers a request on a goroutine of its own, one of at most limit.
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

// mayQuoteSecret reports whether a refusal is only for the sender's eyes: a
// parser's complaint can quote any part of a manifest, a password included.
func mayQuoteSecret(msg *nats.Msg, refusal *commands.Error) bool {
	aboutMetadata := strings.HasPrefix(refusal.Field, "metadata.name") || refusal.Field == "kind"
	return refusal.Code == commands.Invalid && !aboutMetadata && (msg.Subject == commands.ApplySecret || bytes.Contains(msg.Data, []byte("Secret")) && refusal.Field == "")
}

// survive keeps one message from bringing the controller down. Defer it.
func survive(log *slog.Logger, msg *nats.Msg, err *error) {
	if cause := recover(); cause != nil {
		log.Error("a message caused a panic", "subject", msg.Subject, "panic", cause)
		*err = commands.Refuse(commands.Internal, "the controller failed on this message")
	}
}
