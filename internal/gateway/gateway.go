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
	"strings"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats.go"
	corev1 "k8s.io/api/core/v1"

	"github.com/cellactor/cellactor/actors"
	"github.com/cellactor/cellactor/commands"
	"github.com/cellactor/cellactor/events"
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
	// maxInFlight bounds the commands that wait for their answer.
	maxInFlight    = 8192
	commandTimeout = 30 * time.Second
	maxHeaderText  = 512
)

// Users serves users' commands and queries.
type Users struct {
	Conn    *nats.Conn
	System  *actors.System
	Store   *view.Store
	Output  *output.Store
	Vault   *vault.Vault
	Catalog func() provider.Catalog
	Sites   manifest.Sites
	// Cloud is nil unless cells are bought. Architecture then answers as to a
	// protocol.AskArchitecture.
	Cloud        provider.Cloud
	Architecture func(context.Context, *corev1.Pod) string
	// Sender names who NATS authenticated, and reports false for anybody else.
	Sender func(*nats.Msg) (string, bool)
	Invite Inviter
	// Closed says why no pod can be created now, if that is so.
	Closed  func() error
	Cluster Cluster
	Log     *slog.Logger

	inFlight, queries, relays atomic.Int64
}

// A command is a user's message on a subject under commandPrefix.
type command struct {
	ctx    context.Context
	body   []byte
	origin reactor.Origin
}

// A pending gives the reply to a command that is under way.
type pending func() commands.Reply

// Serve subscribes. Commands are passed on in the order of their arrival, and
// only wait for their answers side by side.
func (u *Users) Serve() error {
	_, commandErr := u.Conn.Subscribe(commandPrefix+">", u.onCommand)
	_, queryErr := u.Conn.Subscribe(queryPrefix+">", u.onQuery)
	_, sessionErr := u.Conn.Subscribe(session.Prefix+"*.*.*", u.onSession)
	return errors.Join(commandErr, queryErr, sessionErr)
}

// Busy reports whether any command has yet to be answered.
func (u *Users) Busy() bool { return u.inFlight.Load() > 0 }

func (u *Users) onCommand(msg *nats.Msg) {
	if u.inFlight.Add(1) > maxInFlight {
		u.reply(msg, refusal(commands.Refuse(commands.Unavailable, "the controller has %d commands waiting; try again", maxInFlight)))
		u.inFlight.Add(-1)
		return
	}
	ctx, cancel := context.WithTimeout(context.Background(), commandTimeout)
	wait, err := u.begin(ctx, msg)
	if err != nil {
		wait = func() commands.Reply { return refusal(err) }
	}
	go func() {
		defer cancel()
		u.reply(msg, wait())
		u.inFlight.Add(-1)
	}()
}

func (u *Users) begin(ctx context.Context, msg *nats.Msg) (_ pending, err error) {
	defer survive(u.Log, msg, &err)
	origin, err := u.originOf(msg)
	if err = cmp.Or(err, u.whilePaused(msg.Subject)); err != nil {
		return nil, err
	}
	c := command{ctx, msg.Data, origin}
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
func (u *Users) serveAside(msg *nats.Msg, count *atomic.Int64, limit int64, serve func(context.Context) ([]byte, error)) {
	if count.Add(1) > limit {
		count.Add(-1)
		u.reply(msg, refusal(commands.Refuse(commands.Unavailable, "the controller has %d such requests in hand; try again", limit)))
		return
	}
	respond := func() (err error) {
		defer survive(u.Log, msg, &err)
		ctx, cancel := context.WithTimeout(context.Background(), commandTimeout)
		defer cancel()
		body, err := serve(ctx)
		if err != nil {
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

func (u *Users) originOf(msg *nats.Msg) (reactor.Origin, error) {
	user, known := u.Sender(msg)
	if !known {
		return reactor.Origin{}, commands.Refuse(commands.Forbidden, "the sender is not a user")
	}
	origin := reactor.Origin{By: user, Cause: "request:" + msg.Subject}
	switch dryRun := header(msg, commands.HeaderDryRun); dryRun {
	case "", "false":
	case "true":
		origin.DryRun = true
	default:
		return origin, commands.Refuse(commands.Invalid, "the header %s must be true or false, not %q", commands.HeaderDryRun, dryRun)
	}
	if id := header(msg, commands.HeaderMessageID); id != "" && !origin.DryRun {
		sum := sha256.Sum256([]byte(user + " " + msg.Subject + " " + id))
		origin.Request = hex.EncodeToString(sum[:16])
	}
	return origin, nil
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
			u.Log.Warn("a command was refused", "subject", msg.Subject, "error", oneLine)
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
