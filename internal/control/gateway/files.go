package gateway

import (
	"cmp"
	"context"
	"log/slog"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/nats-io/nats.go"

	"github.com/cellactor/cellactor/actors/pod"
	"github.com/cellactor/cellactor/commands"
	"github.com/cellactor/cellactor/events"
	"github.com/cellactor/cellactor/internal/api/agentrpc"
	"github.com/cellactor/cellactor/internal/api/auth/access"
	"github.com/cellactor/cellactor/internal/api/files"
	"github.com/cellactor/cellactor/internal/control/denials"
	"github.com/cellactor/cellactor/internal/control/filestore"
	"github.com/cellactor/cellactor/internal/kube/podspec"
)

// The requests in hand are bounded, and so is their memory. Once half of the places are taken, a sender gets only a small share.
const maxTransfers, maxTransfersEach, maxTransfersWhenBusy = 32, 8, 1

// Files serves the file store to users and cells.
type Files struct {
	Conn   *nats.Conn
	Store  *filestore.Store
	Cells  *Cells
	Sender func(*nats.Msg) (events.User, bool)
	// Active reports false while another controller may have taken over. Nothing is answered then.
	Active  func() bool
	Refused func(commands.Code)
	Denials *denials.Recorder
	Log     *slog.Logger

	mu     sync.Mutex
	total  int
	inHand map[string]int
}

// A permit reads a request, and says whose it is if it is allowed.
type permit func() (filestore.Sender, files.Request, error)

// Serve subscribes.
func (f *Files) Serve(ctx context.Context) error {
	f.inHand = map[string]int{}
	if _, err := f.Conn.Subscribe(commands.FilesPrefix+">", func(msg *nats.Msg) { f.onUser(ctx, msg) }); err != nil {
		return err
	}
	_, err := f.Conn.Subscribe(agentrpc.FilesSubject("*"), func(msg *nats.Msg) { f.onCell(ctx, msg) })
	return err
}

func (f *Files) onUser(ctx context.Context, msg *nats.Msg) {
	user, known := f.Sender(msg)
	if !known {
		f.answer(msg, files.Response{}, access.ErrNoUser)
		return
	}
	from := filestore.Sender{Name: "user " + user.Name, Namespace: strings.TrimPrefix(msg.Subject, commands.FilesPrefix)}
	if from.Namespace == commands.NoNamespace {
		from.Namespace = ""
	}
	f.take(ctx, msg, from.Name, func() (filestore.Sender, files.Request, error) {
		request, err := files.DecodeRequest(msg.Data)
		if err == nil {
			err = permitUser(user, from.Namespace, request)
		}
		if commands.CodeOf(err) == commands.Forbidden {
			f.Denials.Note(user, deniedTransfer(from.Namespace, request))
		}
		return from, request, err
	})
}

// deniedTransfer takes the scope's kind and name, as in pod/NAME/UID and cache/KEY.
func deniedTransfer(namespace string, request files.Request) events.CommandDenied {
	scope, rest, _ := strings.Cut(request.Scope, "/")
	name, _, _ := strings.Cut(rest, "/")
	kinds := map[string]string{"pod": "artifacts", "cache": "cache", files.Uploads: "upload", files.Images: "image"}
	denied := events.CommandDenied{
		Subject: commands.FilesPrefix + "*", Verb: "write", Kind: cmp.Or(kinds[scope], "files"), Namespace: namespace, Name: name,
	}
	if request.Op == files.Get {
		denied.Verb = "read"
	}
	return denied
}

func (f *Files) onCell(ctx context.Context, msg *nats.Msg) {
	node := agentrpc.NodeOf(msg.Subject)
	if !repliesToCell(msg, node) {
		return
	}
	f.take(ctx, msg, "node "+node, func() (filestore.Sender, files.Request, error) {
		claim, request, err := agentrpc.DecodeFiles(msg.Data)
		if err != nil {
			return filestore.Sender{}, request, err
		}
		if claim.Node == node && request.Scope == files.Images {
			return filestore.Sender{Name: "node " + node, Written: new(atomic.Int64)}, request, f.Cells.permitImage(claim, request)
		}
		from, err := f.Cells.permitPod(node, claim, request)
		return from, request, err
	})
}

func (c *Cells) permitPod(node string, claim events.Claim, request files.Request) (filestore.Sender, error) {
	s, held := c.holder(claim)
	if claim.Node != node || !held {
		return filestore.Sender{}, commands.Refuse(commands.Forbidden, "no pod holds that claim on this node")
	}
	written := &c.tenantOf(c.peerOf(node), claim).written
	from := filestore.Sender{Name: "pod " + claim.UID, Namespace: claim.Namespace, Pod: claim.UID, Node: node, Written: written}
	if s.Job != nil {
		from.Job = filestore.JobRef{Name: s.Job.Job, UID: s.Job.JobUID}
	}
	switch {
	case request.Op != files.Deposit:
		return from, permitCell(s, request)
	case c.Store.Nodes.Get(events.NodeKey(node)).State.Machine.Market != events.Spot:
		return from, errNoDeposit
	}
	return from, nil
}

var errNoDeposit = commands.Refuse(commands.Forbidden, "only a spot cell deposits its pod's result")

func (f *Files) take(ctx context.Context, msg *nats.Msg, sender string, allowed permit) {
	if msg.Reply == "" || !f.Active() {
		return
	}
	if !f.enter(sender) {
		f.answer(msg, files.Response{}, commands.Refuse(commands.Unavailable, "the file store is busy; try again"))
		return
	}
	go func() {
		response, err := f.serve(ctx, msg, allowed)
		f.leave(sender) // The sender's next request may come as soon as it has the answer.
		f.answer(msg, response, err)
	}()
}

func (f *Files) serve(ctx context.Context, msg *nats.Msg, allowed permit) (_ files.Response, err error) {
	defer survive(f.Log, msg, &err)
	from, request, err := allowed()
	if err != nil {
		return files.Response{}, err
	}
	return serveFiles(ctx, f.Store, from, request)
}

func serveFiles(ctx context.Context, store *filestore.Store, from filestore.Sender, request files.Request) (files.Response, error) {
	if request.Op == files.Deposit && from.Node == "" {
		return files.Response{}, errNoDeposit
	}
	if (request.Op == files.Get || request.Op == files.Seal) && request.Tree.Scope != request.Scope {
		return files.Response{}, commands.RefuseField("tree", "is required, and must be in the request's scope")
	}
	return store.Serve(ctx, from, request)
}

func (f *Files) enter(sender string) bool {
	f.mu.Lock()
	defer f.mu.Unlock()
	share := maxTransfersEach
	if f.total >= maxTransfers/2 {
		share = maxTransfersWhenBusy
	}
	if f.total >= maxTransfers || f.inHand[sender] >= share {
		return false
	}
	f.total++
	f.inHand[sender]++
	return true
}

func (f *Files) leave(sender string) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.total--
	f.inHand[sender]--
	if f.inHand[sender] == 0 {
		delete(f.inHand, sender)
	}
}

func (f *Files) answer(msg *nats.Msg, response files.Response, err error) {
	if err != nil {
		response = files.Response{Error: refusal(err).Error}
		f.Refused(response.Error.Code)
	}
	if f.Active() {
		_ = msg.Respond(response.Encode()) // The sender tries again.
	}
}

func permitUser(user events.User, namespace string, request files.Request) error {
	if namespace == "" {
		if request.Scope != files.Images {
			return commands.RefuseField("scope", "only %s is in no namespace", files.Images)
		}
		return access.Check(user, everywhere(operator), "a transfer of images")
	}
	if _, err := keyOf(events.KindUpload, namespace, "any"); err != nil {
		return err
	}
	if err := access.CheckNamespace(user, namespace); err != nil {
		return err
	}
	switch {
	case request.Op != files.Get && request.Scope != files.Uploads:
		return commands.Refuse(commands.Forbidden, "users write only to the scope %s", files.Uploads)
	case request.Op != files.Get:
		return access.Check(user, operator, "an upload")
	case strings.HasPrefix(request.Scope, "pod/"):
		return access.Check(user, viewer, "reading artifacts")
	}
	return access.Check(user, operator, "reading uploads and caches")
}

func permitCell(s pod.State, request files.Request) error {
	if request.Op == files.Get {
		if !slices.ContainsFunc(s.Files.Inputs, func(input events.Input) bool { return slices.Contains(input.Trees, request.Tree) }) {
			return commands.Refuse(commands.Forbidden, "a cell reads only its pod's inputs")
		}
		return nil
	}
	ownCache := func(volume podspec.FileVolume) bool {
		return volume.Cache != "" && files.CacheScope(volume.Cache) == request.Scope
	}
	ownArtifacts := request.Scope == files.PodScope(s.Pod.Name, s.UID()) && len(podspec.Artifacts(s.Pod)) > 0
	switch {
	case s.Final != nil || s.Attempt.Ended != nil:
		return commands.Refuse(commands.Forbidden, "the pod's attempt has ended, so it saves nothing more")
	case !ownArtifacts && !slices.ContainsFunc(podspec.FileVolumes(s.Pod), ownCache):
		return commands.Refuse(commands.Forbidden, "a cell writes only its pod's artifacts and caches")
	}
	return nil
}
