package gateway

import (
	"bytes"
	"cmp"
	"context"
	"regexp"
	"slices"

	"github.com/cellactor/cellactor/actors/pod"
	"github.com/cellactor/cellactor/commands"
	"github.com/cellactor/cellactor/events"
	"github.com/cellactor/cellactor/internal/api/auth/access"
	"github.com/cellactor/cellactor/internal/history/archive/codec"
)

var fileName = regexp.MustCompile(`^\w[\w.-]{0,254}$`)

func checkFile(name string) error {
	if !fileName.MatchString(name) {
		return commands.RefuseField("file", "must be a name of letters, digits, dots and dashes, without a directory")
	}
	return nil
}

func checkOffset(offset int64) error {
	if offset < 0 {
		return commands.RefuseField("offset", "cannot be negative")
	}
	return nil
}

func (u *Users) archive(c command) (pending, error) {
	var request commands.Archive
	origin, err := jobOf(c, &request)
	if err == nil && request.File != "" {
		err = checkFile(request.File)
	}
	switch {
	case err != nil:
		return nil, err
	case request.Through == 0:
		return nil, commands.RefuseField("through", "must be the sequence of the last commit to archive")
	case request.Through < request.From:
		return nil, commands.RefuseField("from", "must be at most through")
	}
	progress, err := u.Archiver.Archive(request, origin)
	return ready(commands.Reply{Archiving: &progress}), err
}

func (u *Users) getArchive(c command, query commands.ArchiveFile) ([]byte, error) {
	if err := checkFile(query.File); err != nil {
		return nil, err
	}
	return encodeResult(u.Archives.Stat(c.ctx, query))
}

func (u *Users) readArchive(c command, query commands.ArchiveRange) ([]byte, error) {
	if err := cmp.Or(access.CheckNamespace(c.user, ""), checkFile(query.File), checkOffset(query.Offset)); err != nil {
		return nil, err
	}
	return encodeResult(u.Archives.Read(c.ctx, query))
}

// searchArchive lets a confined user read what the stream would show them: their namespaces, and the commits about the log itself.
func (u *Users) searchArchive(c command, query commands.ArchiveSearch) ([]byte, error) {
	err := cmp.Or(checkFile(query.File), checkOffset(query.Offset))
	if err == nil && events.Kind(query.Kind) != events.KindCluster {
		err = access.CheckNamespace(c.user, query.Namespace)
	}
	if err != nil {
		return nil, err
	}
	return encodeResult(u.Archives.Search(c.ctx, query))
}

func encodeResult[T any](value T, err error) ([]byte, error) {
	if err != nil {
		return nil, err
	}
	return encode(value)
}

// archivedPod reads the archives from the newest back to the pod's creation. Without a UID it is the last pod of the name.
// The state has no Pod if there is none.
func (u *Users) archivedPod(ctx context.Context, key events.Key, uid string) (s pod.State, _ error) {
	spans, _ := codec.SpansOf(u.Registry.Cluster().Archives) // No archive with a bad digest is recorded.
	var commits []events.Commit
	for _, span := range slices.Backward(spans) {
		found, err := u.archivedCommits(ctx, span.File, key)
		if err != nil {
			return s, err
		}
		commits = append(found, commits...)
		for i, commit := range slices.Backward(found) {
			if slices.ContainsFunc(commit.Events, isCreation) && (uid == "" || uid == commit.UID) {
				return foldPod(commits[i:]), nil
			}
		}
	}
	return s, nil
}

func isCreation(event events.Event) bool {
	_, is := event.(events.PodCreated)
	return is
}

// foldPod takes only the first commit's pod, and passes over tombstones.
func foldPod(commits []events.Commit) (s pod.State) {
	for _, commit := range commits {
		for _, event := range commit.Events {
			if _, isTombstone := event.(events.Archived); !isTombstone && commit.UID == commits[0].UID {
				s = pod.Rules{}.Evolve(s, event, commit)
			}
		}
	}
	return s
}

// archivedCommits finds none in an archive that the controller does not have.
func (u *Users) archivedCommits(ctx context.Context, file string, key events.Key) (commits []events.Commit, _ error) {
	query := commands.ArchiveSearch{File: file, Kind: string(key.Kind), Namespace: key.Namespace, Name: key.Name}
	for {
		page, err := u.Archives.Search(ctx, query)
		if commands.CodeOf(err) == commands.NotFound {
			return nil, nil
		}
		if err != nil {
			return nil, err
		}
		for line := range bytes.Lines(page.Data) {
			record, err := codec.ParseLine(bytes.TrimSpace(line))
			if err != nil {
				return nil, err
			}
			commit, err := events.Decode(record.Seq, record.Data)
			if err != nil {
				return nil, err
			}
			commits = append(commits, commit)
		}
		if page.Done {
			return commits, nil
		}
		query.Offset, query.After = page.Offset, page.After
	}
}
