package gateway

import (
	"fmt"
	"math"
	"regexp"

	"github.com/cellactor/cellactor/commands"
	"github.com/cellactor/cellactor/events"
	"github.com/cellactor/cellactor/internal/manifest"
	"github.com/cellactor/cellactor/internal/protocol"
	"github.com/cellactor/cellactor/internal/reactor"
)

// A Cluster does what concerns the whole. Each of its jobs answers at once, and is
// asked again for its progress.
type Cluster interface {
	// Down starts the shutdown, and gives what remains.
	Down(reactor.Origin) commands.Remaining
	Archive(events.ArchiveWritten, reactor.Origin) (commands.Archiving, error)
	Backup(commands.BackupPart, reactor.Origin) ([]byte, error)
	// Paused says that the log has been restored, and not yet resumed.
	Paused() bool
}

// jobOf reads the command for a job. Those are safe to repeat, so the origin has no Request.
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
	return ready(commands.Reply{Remaining: new(u.Cluster.Down(origin))}), nil
}

var fileName = regexp.MustCompile(`^\w[\w.-]{0,254}$`)

func (u *Users) archive(c command) (pending, error) {
	var request commands.Archive
	origin, err := jobOf(c, &request)
	switch {
	case err != nil:
		return nil, err
	case !fileName.MatchString(request.File):
		return nil, commands.RefuseField("file", "must be a name of letters, digits, dots and dashes, without a directory")
	case request.From == 0 || request.Through < request.From:
		return nil, commands.RefuseField("from", "must be at least 1, and at most through")
	}
	progress, err := u.Cluster.Archive(events.ArchiveWritten(request), origin)
	return ready(commands.Reply{Archiving: &progress}), err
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
	data, err := u.Cluster.Backup(part, origin)
	return ready(commands.Reply{Data: data}), err
}

// maxDifferenceBytes keeps the answer within one message.
const maxDifferenceBytes = 1 << 20

func (u *Users) resume(c command) (pending, error) {
	if err := manifest.Document(c.body, &struct{}{}); err != nil {
		return nil, err
	}
	var message reactor.Message = protocol.Resume{}
	if c.origin.DryRun {
		message = protocol.Survey{}
	}
	wait := u.System.Ask(c.ctx, message, c.origin)
	return func() commands.Reply {
		result, err := wait()
		if err != nil {
			return refusal(err)
		}
		reply, size := commands.Reply{OK: true, Differences: result.([]commands.Difference)}, 0
		reply.Unchanged = !c.origin.DryRun && reply.Differences == nil
		for i, d := range reply.Differences {
			if size += len(`{"object":"","found":"","onResume":""},` + d.Object + d.Found + d.OnResume); size > maxDifferenceBytes {
				reply.Differences, reply.Warnings = reply.Differences[:i], []string{fmt.Sprintf("%d more differences do not fit in the answer", len(reply.Differences)-i)}
				break
			}
		}
		return reply
	}, nil
}

// whilePaused refuses every command that could start or end something.
func (u *Users) whilePaused(subject string) error {
	if !u.Cluster.Paused() || subject == commands.Resume || subject == commands.ReadBackup || subject == commands.RemoveUser {
		return nil
	}
	return commands.Refuse(commands.Conflict, "the controller is paused after a restore; cellactor resume --dry-run shows how the world differs from its log, and cellactor resume goes on")
}
