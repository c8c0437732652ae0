package gateway

import (
	"fmt"
	"math"

	"github.com/cellactor/cellactor/actors"
	"github.com/cellactor/cellactor/commands"
	"github.com/cellactor/cellactor/internal/api/protocol"
	"github.com/cellactor/cellactor/internal/engine/reactor"
	"github.com/cellactor/cellactor/internal/kube/manifest"
)

// jobOf decodes the command for a job. A job is safe to repeat, so the origin has no Request.
func jobOf[T any](c command, request *T) (reactor.Origin, error) {
	if c.origin.DryRun {
		return reactor.Origin{}, commands.Refuse(commands.Invalid, "this command has no dry run")
	}
	return reactor.Origin{By: c.origin.By, Cause: c.origin.Cause}, manifest.Document(c.body, request)
}

func ready(reply commands.Reply) pending {
	reply.OK = true
	return func() commands.Reply { return reply }
}

func (u *Users) down(c command) (pending, error) {
	origin, err := jobOf(c, &struct{}{})
	if err != nil {
		return nil, err
	}
	remaining, err := u.Shutdown.Down(c.ctx, origin)
	return ready(commands.Reply{Remaining: &remaining}), err
}

func (u *Users) backup(c command) (pending, error) {
	var part commands.BackupPart
	origin, err := jobOf(c, &part)
	switch {
	case err != nil:
		return nil, err
	case part.Part < 0 || part.Part > math.MaxInt32:
		return nil, commands.RefuseField("part", "must be from 0 to %d", math.MaxInt32)
	}
	reply, err := u.Backups.Backup(part, origin)
	return ready(reply), err
}

// maxDifferenceBytes keeps the answer within one message.
const maxDifferenceBytes = 1 << 20

func (u *Users) resume(c command, _ struct{}) (pending, error) {
	var question reactor.Question[[]commands.Difference] = protocol.Resume{}
	if c.origin.DryRun {
		question = protocol.Survey{}
	}
	wait := actors.Ask(c.ctx, u.System, question, c.origin)
	return func() commands.Reply {
		differences, err := wait()
		if err != nil {
			return refusal(err)
		}
		reply := commands.Reply{OK: true, Differences: differences}
		size := 0
		reply.Unchanged = !c.origin.DryRun && reply.Differences == nil
		for i, d := range reply.Differences {
			size += len(`{"object":"","found":"","onResume":""},` + d.Object + d.Found + d.OnResume)
			if size > maxDifferenceBytes {
				reply.Warnings = []string{fmt.Sprintf("%d more differences do not fit in the answer", len(reply.Differences)-i)}
				reply.Differences = reply.Differences[:i]
				break
			}
		}
		if !reply.Unchanged {
			u.addTrusted(&reply)
		}
		return reply
	}, nil
}

// whilePaused refuses, after a restore, every command that could start or end something. Users and nodes can still be
// removed, since the restore may have brought back a revoked key. The effects of a node's deletion wait for the resume.
func (u *Users) whilePaused(subject string) error {
	if !u.Registry.Paused() || routes[subject].whilePaused {
		return nil
	}
	return commands.Refuse(commands.Conflict, "the controller is paused after a restore; "+
		"cellactor resume --dry-run shows how the world differs from its log, and cellactor resume goes on")
}
