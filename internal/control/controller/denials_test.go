package controller_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/nats-io/nats-server/v2/server"

	"github.com/cellactor/cellactor/actors/denial"
	"github.com/cellactor/cellactor/commands"
	"github.com/cellactor/cellactor/events"
	"github.com/cellactor/cellactor/internal/api/files"
	"github.com/cellactor/cellactor/internal/dev/testbed"
)

func (r *rig) denialsOf(user string) (commits []events.Commit, total int64) {
	for _, commit := range r.commits() {
		if denied, is := commit.Events[len(commit.Events)-1].(events.CommandDenied); is && commit.By == user {
			commits = append(commits, commit)
			total += 1 + denied.Omitted
		}
	}
	return commits, total
}

func (r *rig) awaitDenials(user string, count int) (commits []events.Commit) {
	r.Helper()
	testbed.Eventually(r, fmt.Sprint(count, " denials are in the log"), func() bool {
		var total int64
		commits, total = r.denialsOf(user)
		return total == int64(count)
	})
	return commits
}

func (r *rig) mayConsume(stream, filter string) bool {
	body := fmt.Sprintf(`{"stream_name":%q,"config":{"name":"c","filter_subject":%q}}`, stream, filter)
	return decode[server.ApiResponse](r, r.request("$JS.API.CONSUMER.CREATE."+stream+".c", body)).Error == nil
}

func TestEveryWayOfBeingDeniedIsRecordedWithoutTheBody(t *testing.T) {
	r := start(t)
	team := r.as("team", events.Viewer, "own")
	team.refuse(commands.NotFound, commands.GetPod, "name: web")
	team.refuse(commands.Forbidden, commands.ApplySecret, secret("db", "stringData: {password: "+planted+"}"))
	team.refuse(commands.Forbidden, commands.GetPod, "{name: web, namespace: other}")
	team.refuse(commands.Forbidden, "cell.exec.own.web.open", `{"kind": "exec", "command": ["`+planted+`"]}`)
	team.request(commands.FilesPrefix+"own", string(files.Request{Op: files.Offer, Scope: files.Uploads}.Encode()))
	for _, read := range [][2]string{
		{"CELL_LOG", "cell.log.node.box"}, {"CELL_OUTPUT", "cell.output.other.>"}, {"CELL_VALUES", ">"},
		{"CELL_LOG", events.DenialKey("team", time.Now()).Subject()},
	} {
		if team.mayConsume(read[0], read[1]) {
			t.Errorf("a confined user may read %s", read[1])
		}
	}
	testbed.Must(t, team.conn.Publish(commands.DeletePod, []byte("name: unasked")))
	want := []string{
		"apply secret db in namespace own", "get pod web in namespace other", "exec pod web in namespace own", "write upload in namespace own",
		"read output in namespace other", "use jetstream", "read log in all namespaces", "delete pod unasked in namespace own",
	}
	var got []string
	for _, commit := range r.awaitDenials("team", len(want)) {
		got = append(got, strings.TrimPrefix(commit.Events[0].(events.CommandDenied).Sentence(), "Denied a request: "))
		seen := team.request("$JS.API.STREAM.MSG.GET.CELL_LOG", fmt.Sprintf(`{"seq":%d}`, commit.Seq))
		if decode[server.ApiResponse](r, seen).Error == nil {
			t.Errorf("a confined user reads %s", seen.Data)
		}
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
	r.requireNowhere(planted)
}

func TestAFloodOfDenialsIsCountedAcrossARestartAndArchived(t *testing.T) {
	const flood = 100
	r := start(t)
	viewer := r.as("viewer", events.Viewer)
	for range flood {
		viewer.refuse(commands.Forbidden, commands.DeletePod, "name: web")
	}
	commits := r.awaitDenials("viewer", flood)
	first, last := commits[0], commits[len(commits)-1]
	if most := denial.Burst + int(last.Time.Sub(first.Time)/denial.Interval) + 1; len(commits) > most && first.Name == last.Name {
		t.Errorf("the flood took %d commits, and may take %d", len(commits), most)
	}
	r.restart()
	r.archive()
	if got := r.inStream(last.Name); got != "Archived" {
		t.Errorf("after an archive the stream has %s", got)
	}
	viewer.controller = r.controller
	viewer.logIn(viewer.seedFile)
	viewer.refuse(commands.Forbidden, commands.DeletePod, "name: web")
	r.awaitDenials("viewer", 1)
	r.verify()
}
