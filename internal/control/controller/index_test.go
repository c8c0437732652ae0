package controller_test

import (
	"bytes"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/nats-io/nats.go"

	"github.com/cellactor/cellactor/client"
	"github.com/cellactor/cellactor/commands"
	"github.com/cellactor/cellactor/events"
	"github.com/cellactor/cellactor/internal/control/controller/controllertest"
	"github.com/cellactor/cellactor/internal/dev/testbed"
	"github.com/cellactor/cellactor/internal/history/archive"
	"github.com/cellactor/cellactor/internal/history/ledger"
)

func billOf(t *testing.T, c *client.Client, query commands.CostQuery) ledger.Bill {
	t.Helper()
	bill := ledger.Bill{}
	for page, err := range c.Cost(t.Context(), query) {
		testbed.Must(t, err)
		for _, row := range page.Rows {
			bill[row.Payer] = bill[row.Payer].Plus(ledger.UsageOf(row.Cost))
		}
	}
	return bill
}

func (r *rig) wantRuns(query commands.RunQuery, want string) {
	r.Helper()
	var runs []string
	for page, err := range r.client.Runs(r.Context(), query) {
		testbed.Must(r, err)
		if page.Incomplete != "" {
			r.Errorf("the page is incomplete: %s", page.Incomplete)
		}
		for _, run := range page.Items {
			runs = append(runs, run.Namespace+"/"+run.Name+":"+run.By)
		}
	}
	if got := strings.Join(runs, " "); got != want {
		r.Errorf("the runs are %q, want %q", got, want)
	}
}

// askIndex asks again for as long as the index is being brought up to date.
func (r *rig) askIndex(subject, body string) (reply *nats.Msg) {
	testbed.Eventually(r, "the index answers", func() bool {
		reply = r.request(subject, body)
		return reply.Header.Get(commands.HeaderErrorCode) != string(commands.Unavailable)
	})
	return reply
}

func TestTheIndexIsOnlyACache(t *testing.T) {
	r := start(t)
	r.runToItsEnd(job("first"))
	r.wantRuns(commands.RunQuery{}, "default/first:admin")

	other := &rig{TB: t, options: r.options}
	other.options.Dir = controllertest.Options(t).Dir
	other.up()
	other.runToItsEnd(job("other"))
	other.wantRuns(commands.RunQuery{}, "default/other:admin")
	other.controller.Stop()
	ofAnotherLog, err := os.ReadFile(other.options.Dir.Index())
	testbed.Must(t, err)

	want := "default/first:admin"
	for i, spoil := range []func([]byte) []byte{
		func(file []byte) []byte { return file },
		func([]byte) []byte { return nil },
		func([]byte) []byte { return ofAnotherLog },
		func(file []byte) []byte { return bytes.ReplaceAll(file, []byte(`"first"`), []byte(`"fir5t"`)) },
	} {
		r.controller.Stop()
		file, err := os.ReadFile(r.options.Dir.Index())
		testbed.Must(t, err)
		testbed.Must(t, os.Remove(r.options.Dir.Index()))
		if file = spoil(file); file != nil {
			testbed.Must(t, os.WriteFile(r.options.Dir.Index(), file, 0o600))
		}
		r.restart()
		r.accept(commands.CreatePod, job(fmt.Sprint("pod-", i)))
		want += fmt.Sprintf(" default/pod-%d:admin", i)
		r.wantRuns(commands.RunQuery{}, want)
	}
}

func TestAnIndexThatCannotBeWrittenSaysSo(t *testing.T) {
	r := start(t)
	testbed.Must(t, os.MkdirAll(r.options.Dir.Index()+"/in-the-way", 0o700))
	r.accept(commands.CreatePod, job("first"))
	if page := decode[commands.RunPage](r, r.askIndex(commands.ListRuns, "{}")); !strings.Contains(page.Incomplete, "make the index") {
		t.Errorf("the page is %+v", page)
	}
	testbed.Must(t, os.RemoveAll(r.options.Dir.Index()))
	testbed.Eventually(t, "the index has been made", func() bool {
		return decode[commands.RunPage](r, r.askIndex(commands.ListRuns, "{}")).Incomplete == ""
	})
	r.wantRuns(commands.RunQuery{}, "default/first:admin")
}

func TestATeamGetsOnlyItsOwnHistory(t *testing.T) {
	r := start(t)
	team := r.as("team", events.Operator, "red", "green")
	run := func(as *rig, metadata string) {
		as.await(as.accept(commands.CreatePod, manifest(metadata, "Always", "serve")), commands.StageRunning)
	}
	run(team, "name: a, namespace: red, labels: {batch: one}")
	run(r, "name: b, namespace: blue, labels: {batch: one}")
	run(r, "name: c, namespace: green")
	team.wantRuns(commands.RunQuery{}, "red/a:team green/c:admin")
	team.wantRuns(commands.RunQuery{Scope: commands.Scope{LabelSelector: "batch=one"}}, "red/a:team")
	r.wantRuns(commands.RunQuery{Scope: commands.Scope{LabelSelector: "batch=one"}}, "red/a:team blue/b:admin")
	var payers []string
	testbed.Eventually(t, "both pods have had cell time", func() bool {
		payers = nil
		for payer := range billOf(t, team.client, commands.CostQuery{By: "namespace"}) {
			payers = append(payers, payer.Use+":"+payer.Namespace)
		}
		return len(payers) >= 2
	})
	if slices.Sort(payers); !slices.Equal(payers, []string{"pod:green", "pod:red"}) {
		t.Errorf("the team's bill has %v", payers)
	}
	for _, subject := range []string{commands.ListRuns, commands.GetCost, commands.FindCommits} {
		team.refuse(commands.Forbidden, subject, "namespace: blue")
	}
	team.refuse(commands.Forbidden, commands.FindCommits, "labelSelector: batch=one")
	for _, commit := range r.commits() {
		body := fmt.Sprintf("sequences: [%d]", commit.Seq)
		if commit.Namespace == "red" || commit.Namespace == "green" {
			if page := decode[commands.CommitPage](r, team.request(commands.GetCommits, body)); page.Count != 1 {
				t.Errorf("commit %d gives %+v", commit.Seq, page)
			}
		} else if refusal := team.refuse(commands.Forbidden, commands.GetCommits, body); strings.Contains(refusal.Message, "blue") {
			t.Errorf("the refusal is %q", refusal.Message)
		}
	}
}

func TestWhatTheIndexRefuses(t *testing.T) {
	r := start(t)
	r.accept(commands.CreatePod, job("first"))
	for _, c := range [][3]string{
		{commands.ListRuns, "labelSelector: 'a in'", "labelSelector"},
		{commands.ListRuns, "outcome: lost", "outcome"},
		{commands.ListRuns, "colour: red", "colour"},
		{commands.ListRuns, "continue: '18446744073709551615.0'", "continue"},
		{commands.FindCommits, "{kind: pod, continue: '0.0'}", "continue"},
		{commands.ListRuns, "untilSeq: 99999", "the history ends"},
		{commands.ListRuns, "{sinceSeq: 1, since: '2030-01-01T00:00:00Z'}", "sinceSeq"},
		{commands.GetCost, "by: colour", "by"},
		{commands.GetCost, "sinceSeq: 99999", "the history ends"},
		{commands.FindCommits, "kind: node", "kind"},
		{commands.GetCommits, "sequences: []", "sequences"},
		{commands.GetCommits, "sequences: [2, 1]", "sequences"},
		{commands.GetCommits, "sequences: [1, 1]", "sequences"},
	} {
		refusal := decode[commands.Reply](r, r.askIndex(c[0], c[1])).Error
		if refusal == nil || refusal.Code != commands.Invalid || !strings.Contains(refusal.Message, c[2]) {
			t.Errorf("%s: %v", c[1], refusal)
		}
	}
	r.refuse(commands.NotFound, commands.GetCommits, "sequences: [99999]")
}

// The label is on pods that lie far apart, so their commits are fetched one by one.
func TestALabelsCommitsComeFromTheArchivesAndTheStream(t *testing.T) {
	r := start(t)
	for i := range 2 {
		created, _ := r.runToItsEnd(manifest(fmt.Sprintf("name: rare-%d, labels: {rare: 'yes'}", i), "Never", "echo, hello"))
		for j := range 12 * (1 - i) {
			r.runToItsEnd(job(fmt.Sprint("between-", j)))
		}
		if i == 0 {
			testbed.Eventually(t, "the archive is done", func() bool {
				progress, err := r.client.RecordArchive(t.Context(), commands.Archive{Through: created.Seq + 30})
				testbed.Must(t, err)
				return progress.Done
			})
		}
	}
	joined := archive.Joined{Stream: r.client, Remote: r.client}
	read := func(source archive.Source, all bool) (records []string) {
		for record, err := range source.Records(t.Context(), client.LogOptions{}) {
			testbed.Must(t, err)
			if strings.HasPrefix(record.Key.Name, "rare-") && !bytes.Contains(record.Data, []byte(`"Archived"`)) || all {
				records = append(records, fmt.Sprint(record.Seq, string(record.Data)))
			}
		}
		return records
	}
	var picked archive.Source
	testbed.Eventually(t, "the index answers", func() bool {
		var err error
		picked, err = archive.Narrow(t.Context(), r.client, archive.Joined{}, commands.CommitQuery{Scope: commands.Scope{LabelSelector: "rare"}})
		testbed.Must(t, err)
		return picked != nil
	})
	if got, want := read(picked, true), read(joined, false); len(want) == 0 || !slices.Equal(got, want) {
		t.Errorf("the index gives\n%v\nand the history has\n%v", got, want)
	}
}
