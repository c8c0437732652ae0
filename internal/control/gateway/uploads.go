package gateway

import (
	"cmp"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/cellactor/cellactor/actors/fileset"
	"github.com/cellactor/cellactor/commands"
	"github.com/cellactor/cellactor/events"
	"github.com/cellactor/cellactor/internal/api/files"
	"github.com/cellactor/cellactor/internal/api/protocol"
)

func (u *Users) recordUpload(c command, upload commands.Upload) (pending, error) {
	automatic := upload.Name == ""
	switch {
	case upload.Tree.Scope != files.Uploads || !files.IsDigest(upload.Tree.Digest):
		return nil, commands.RefuseField("tree", "needs the scope %s, and a digest of the form sha256:HEX", files.Uploads)
	case strings.HasPrefix(upload.Name, commands.AutomaticPrefix):
		return nil, commands.RefuseField("name", "only automatic uploads start with %q", commands.AutomaticPrefix)
	}
	key, err := keyOf(events.KindUpload, upload.Namespace, cmp.Or(upload.Name, commands.AutomaticName(upload.Tree)))
	if err != nil {
		return nil, err
	}
	if err := cmp.Or(c.mayTouch(key), u.Closed()); err != nil {
		return nil, err
	}
	if err := u.Files.Keep(c.ctx, key.Namespace, upload.Tree, automatic); err != nil {
		return nil, err
	}
	uid := c.newUID(key)
	wait := u.ask(c, fileset.Store{Key: key, UID: uid, UploadStored: events.UploadStored{Tree: upload.Tree, Automatic: automatic}})
	return func() commands.Reply {
		reply := wait()
		reply.Created = reply.UID == uid
		return reply
	}, nil
}

// creation fixes the pod's inputs if they are all there, so that an upload which is replaced a moment later does not change them.
func (u *Users) creation(c command, pod *corev1.Pod) protocol.CreatePod {
	create := protocol.CreatePod{Pod: pod}
	if !c.origin.DryRun {
		create.Inputs = u.Files.ChooseNow(protocol.ChooseInputs{Pod: pod})
	}
	return create
}
