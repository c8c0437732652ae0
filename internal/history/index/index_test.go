package index

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"math"
	"math/rand/v2"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/cellactor/cellactor/actors/pod"
	"github.com/cellactor/cellactor/commands"
	"github.com/cellactor/cellactor/events"
	"github.com/cellactor/cellactor/internal/dev/sim"
	"github.com/cellactor/cellactor/internal/dev/testbed"
	"github.com/cellactor/cellactor/internal/engine/entity"
	"github.com/cellactor/cellactor/internal/history/archive"
	"github.com/cellactor/cellactor/internal/history/audit"
	"github.com/cellactor/cellactor/internal/history/audit/audittest"
	"github.com/cellactor/cellactor/internal/history/ledger"
	"github.com/cellactor/cellactor/internal/kube/podspec"
)

// The sizes are small, so that a simulated history has many blocks, batches and pages.
func TestMain(m *testing.M) {
	blockCommits, batchCommits, maxVisits, pageSequences = 4, 150, 5, 3
	m.Run()
}

func anyRoom() error { return nil }

// A past is a simulated history, with its index.
type past struct {
	*testing.T
	records audittest.History
	commits []events.Commit
	index   *Index
	now     time.Time
}

// whole hides the archives, since the simulator's log still has their commits.
func whole(records audittest.History) archive.Joined {
	return archive.Joined{Stream: slices.DeleteFunc(slices.Clone(records), func(r events.Record) bool { return r.Key == events.ClusterKey })}
}

func simulate(t *testing.T, seed uint64) *past {
	p := &past{T: t, records: sim.Run(seed).Records()}
	for len(p.records) > 0 && p.records[len(p.records)-1].Key == events.ClusterKey {
		p.records = p.records[:len(p.records)-1]
	}
	for _, record := range p.records {
		commit, err := events.Decode(record.Seq, record.Data)
		testbed.Must(t, err)
		p.commits, p.now = append(p.commits, commit), commit.Time.Add(time.Hour)
	}
	// The index is closed half way, as at a restart.
	path := filepath.Join(t.TempDir(), "index")
	for _, part := range []audittest.History{p.records[:len(p.records)/2], p.records} {
		if p.index != nil {
			p.index.Close()
		}
		var err error
		p.index, err = Open(path)
		testbed.Must(t, err)
		testbed.Must(t, p.index.Update(t.Context(), whole(part), anyRoom))
	}
	t.Cleanup(p.index.Close)
	return p
}

// A life is one pod, folded by the controller's own rules.
type life struct {
	fold     entity.Fold[pod.State]
	by       string
	labels   []map[string]string
	finished uint64
}

func (p *past) lives() (lives []*life) {
	folds, open := map[events.Key]entity.Fold[pod.State]{}, map[events.Key]*life{}
	for _, commit := range p.commits {
		key := commit.Key()
		if key.Kind != events.KindPod {
			continue
		}
		fold := folds[key]
		fold.Key, fold.Seq = key, commit.Prev
		fold = fold.ApplyCommit(pod.Rules{}, commit)
		folds[key] = fold
		if fold.State.Pod != nil && fold.State.CreatedSeq() == commit.Seq {
			open[key] = &life{by: commit.By}
			lives = append(lives, open[key])
		}
		if l := open[key]; l != nil {
			l.fold, l.labels = fold, append(l.labels, fold.State.Pod.Labels)
			if l.finished == 0 && fold.State.Final != nil {
				l.finished = commit.Seq
			}
		}
		if !fold.State.Exists() {
			delete(open, key)
		}
	}
	return lives
}

func (l *life) isIn(q commands.RunQuery) bool {
	s := l.fold.State
	selector, _ := labels.Parse(q.LabelSelector)
	outcome := map[corev1.PodPhase]commands.Outcome{corev1.PodFailed: "failed", corev1.PodSucceeded: "succeeded"}[s.Phase()]
	endedBefore := s.Final != nil && (l.finished < q.SinceSeq || s.EndedAt.UnixMilli() < q.Since.UnixMilli())
	beganAfter := q.UntilSeq > 0 && s.CreatedSeq() > q.UntilSeq || !q.Until.IsZero() && s.CreatedAt.UnixMilli() > q.Until.UnixMilli()
	return !endedBefore && !beganAfter && (s.Expired || !q.Expired) && (q.Namespace == "" || q.Namespace == s.Pod.Namespace) &&
		(q.Outcome == "" || q.Outcome == outcome || outcome == "" && q.Outcome == "unfinished") &&
		slices.ContainsFunc(l.labels, func(set map[string]string) bool { return selector.Matches(labels.Set(set)) })
}

// check compares a row with what get and describe would show.
func (l *life) check(t *testing.T, run commands.Run) {
	s, object := l.fold.State, pod.Object(l.fold)
	gone := map[bool]string{s.Deleted: commands.GoneDeleted, s.Expired: commands.GoneExpired}[true]
	got := fmt.Sprintln(run.UID, run.Name, run.Phase, run.Gone, run.Image, run.Labels, run.Attempts, run.Origin.Job != "",
		run.Origin.DaemonSet != "", run.CreatedAt.UnixMilli(), run.StartedAt.UnixMilli(), run.FinishedAt.UnixMilli())
	want := fmt.Sprintln(object.UID, object.Name, object.Status.Phase, gone, object.Spec.Containers[0].Image, object.Labels,
		s.Attempt.Claim.Attempt, s.Job != nil, s.Daemon != nil, s.CreatedAt.UnixMilli(), s.StartTime.UnixMilli(), s.EndedAt.UnixMilli())
	if got != want || s.Owner == nil && run.By != l.by || run.By == "" {
		t.Fatalf("the row, by %q:\n%sthe pod, by %q:\n%s", run.By, got, l.by, want)
	}
	var code *int32
	for i, c := range podspec.Statuses(object.Status) {
		ended := c.State.Terminated
		if s.Final == nil || ended == nil || ended.Reason == podspec.ReasonUnknown || podspec.IsSidecar(podspec.Containers(&object)[i]) {
			continue
		}
		if code == nil && (ended.ExitCode == 0) == (s.Final.Phase == corev1.PodSucceeded) {
			code = &ended.ExitCode
		}
	}
	if !reflect.DeepEqual(code, run.ExitCode) {
		t.Fatalf("the row is %s, and the status %s", asJSON(run), asJSON(object.Status))
	}
}

func asJSON[T any](value T) string {
	text, _ := json.Marshal(value)
	return string(text)
}

func (p *past) runs(query commands.RunQuery) (runs []commands.Run) {
	for {
		filter, err := ledger.ParseRunQuery(query, nil)
		testbed.Must(p, err)
		page, err := p.index.Runs(filter, p.now)
		testbed.Must(p, err)
		runs = append(runs, page.Items...)
		if query.Continue = page.Continue; page.Continue == "" {
			return runs
		}
	}
}

func (p *past) bill(query commands.CostQuery) ledger.Bill {
	by, _ := ledger.ParseGrouping(query.By)
	for bill := (ledger.Bill{}); ; {
		scope, err := ledger.ParseScope(query.Scope, nil)
		testbed.Must(p, err)
		page, err := p.index.Cost(scope, by, p.now)
		testbed.Must(p, err)
		for _, row := range page.Rows {
			bill[row.Payer] = bill[row.Payer].Plus(ledger.UsageOf(row.Cost))
		}
		if query.Continue = page.Continue; page.Continue == "" {
			return bill
		}
	}
}

// find gives the commits that the index points to.
func (p *past) find(asked commands.Scope, kind events.Kind) audittest.History {
	var sequences []uint64
	for {
		scope, err := ledger.ParseScope(asked, nil)
		testbed.Must(p, err)
		page, err := p.index.Find(scope, kind)
		testbed.Must(p, err)
		sequences = append(sequences, page.Sequences...)
		if asked.Continue = page.Continue; page.Continue != "" {
			continue
		}
		return slices.DeleteFunc(slices.Clone(p.records), func(r events.Record) bool {
			if kind == "" && asked.LabelSelector == "" {
				return r.Seq <= page.After || r.Seq > page.Through
			}
			return r.Seq > page.Through || !slices.Contains(sequences, r.Seq)
		})
	}
}

func oneOf[T any](dice *rand.Rand, choices ...T) T { return choices[dice.IntN(len(choices))] }

// someScope draws a scope around what the history has.
func (p *past) someScope(dice *rand.Rand, lives []*life) (scope commands.Scope) {
	selectors := []string{""}
	some := oneOf(dice, lives...)
	set := oneOf(dice, some.labels...)
	for _, key := range slices.Sorted(maps.Keys(set)) {
		selectors = append(selectors, key+"="+set[key], key, "!"+key, key+"!="+set[key], key+" in (other,"+set[key]+"),!absent")
	}
	scope.LabelSelector, scope.Namespace = oneOf(dice, selectors...), oneOf(dice, "", "", some.fold.Key.Namespace)
	from, to := oneOf(dice, p.commits...), oneOf(dice, p.commits...)
	if to.Seq < from.Seq {
		from, to = to, from
	}
	switch dice.IntN(4) {
	case 0:
		scope.SinceSeq, scope.UntilSeq = from.Seq, oneOf(dice, 0, to.Seq)
	case 1:
		scope.Since = from.Time
	case 2: // It may lie between two commits.
		scope.Since = from.Time.Add(oneOf(dice, 0, time.Millisecond, time.Second))
		scope.Until = scope.Since.Add(oneOf(dice, 0, time.Second, time.Minute))
	}
	return scope
}

func TestTheIndexAgreesWithAPlainFold(t *testing.T) {
	seeds := uint64(40)
	if testing.Short() {
		seeds = 4
	}
	seen := map[string]int{}
	for seed := uint64(1); seed <= seeds; seed++ {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			p := simulate(t, seed)
			lives := p.lives()
			if len(lives) == 0 {
				return
			}
			dice := rand.New(rand.NewPCG(seed, 0))
			p.compareRuns(commands.RunQuery{}, lives, seen)
			p.compareRuns(commands.RunQuery{Expired: true}, lives, seen)
			for range 4 {
				scope := p.someScope(dice, lives)
				p.compareRuns(commands.RunQuery{Scope: scope, Outcome: oneOf[commands.Outcome](dice, "", "", "failed", "unfinished")}, lives, seen)
				p.compareCommits(scope)
				scope.SinceSeq, scope.UntilSeq = 0, 0
				p.compareBills(commands.CostQuery{Scope: scope, By: oneOf(dice, "pod", "user", "namespace")})
			}
			p.compareWorlds(oneOf(dice, p.commits...).Seq)
		})
	}
	for _, what := range []string{"Failed", "Succeeded", "Deleted", "Expired", "job", "daemon", "exit code", "price"} {
		if seen[what] == 0 && !testing.Short() {
			t.Errorf("no run had %q", what)
		}
	}
}

func (p *past) compareRuns(query commands.RunQuery, lives []*life, seen map[string]int) {
	runs := p.runs(query)
	lives = slices.DeleteFunc(slices.Clone(lives), func(l *life) bool { return !l.isIn(query) })
	if len(runs) != len(lives) {
		p.Fatalf("%s gives %d runs, and the fold %d", asJSON(query), len(runs), len(lives))
	}
	for i, run := range runs {
		lives[i].check(p.T, run)
		for what, has := range map[string]bool{
			string(run.Phase): true, run.Gone: true, "job": run.Origin.Job != "", "daemon": run.Origin.DaemonSet != "",
			"exit code": run.ExitCode != nil, "price": run.Cost.PricedDollars > 0,
		} {
			if has {
				seen[what]++
			}
		}
	}
	if len(runs) > 0 {
		query.By = runs[0].By
		runs = slices.DeleteFunc(runs, func(run commands.Run) bool { return run.By != query.By })
	}
	read, err := audit.Whole{Source: p.records, Now: p.now}.Runs(p.Context(), query)
	testbed.Must(p, err)
	if indexed := p.runs(query); len(read) != len(runs) || len(read) > 0 && asJSON(read) != asJSON(indexed) {
		p.Fatalf("%s:\nthe index gives %s\na reading gives %s", asJSON(query), asJSON(indexed), asJSON(read))
	}
}

func (p *past) compareBills(query commands.CostQuery) {
	read, err := audit.Whole{Source: p.records, Now: p.now}.Cost(p.Context(), query)
	testbed.Must(p, err)
	indexed := p.bill(query)
	if !maps.EqualFunc(read, indexed, func(a, b ledger.Usage) bool {
		return a.Millis == b.Millis && a.UnpricedMillis == b.UnpricedMillis && math.Abs(a.Dollars-b.Dollars) < 1e-9
	}) {
		p.Fatalf("%s:\nthe index gives %v\na reading gives %v", asJSON(query), indexed, read)
	}
}

// compareCommits does what audit log does.
func (p *past) compareCommits(scope commands.Scope) {
	shown := func(records audittest.History) (sequences []uint64) {
		selector, _ := labels.Parse(scope.LabelSelector)
		labelled := audit.NewLabelFilter(selector)
		filter := audit.Filter{
			Since: audit.Moment{Seq: scope.SinceSeq, Time: scope.Since}, Until: audit.Moment{Seq: scope.UntilSeq, Time: scope.Until},
		}
		for _, record := range records {
			commit, _ := events.Decode(record.Seq, record.Data)
			if (selector.Empty() || labelled.Picks(commit)) && len(filter.Pick(commit)) > 0 &&
				(scope.Namespace == "" || scope.Namespace == commit.Namespace) && record.Key != events.ClusterKey {
				sequences = append(sequences, commit.Seq)
			}
		}
		return sequences
	}
	if got, want := shown(p.find(scope, "")), shown(p.records); !slices.Equal(got, want) {
		p.Fatalf("%s:\nthe index gives %v\na reading gives %v", asJSON(scope), got, want)
	}
}

// compareWorlds does what get --at does.
func (p *past) compareWorlds(seq uint64) {
	at := audit.Moment{Seq: seq}
	all, err := audit.Replay{At: at}.Run(p.Context(), p.records)
	testbed.Must(p, err)
	for _, kind := range ledger.LabelledKinds {
		some, err := audit.Replay{At: at, SomeLives: true}.Run(p.Context(), p.find(commands.Scope{SinceSeq: seq, UntilSeq: seq}, kind))
		testbed.Must(p, err)
		if got, want := asJSON(some.Objects(kind, false)), asJSON(all.Objects(kind, false)); got != want {
			p.Fatalf("at commit %d:\nthe index gives %s\na reading gives %s", seq, got, want)
		}
	}
}

func TestADamagedFileNeverGivesAWrongAnswer(t *testing.T) {
	p := simulate(t, 2)
	want := asJSON(p.runs(commands.RunQuery{}))
	good, err := os.ReadFile(p.index.db.Path())
	testbed.Must(t, err)
	name := p.runs(commands.RunQuery{})[0].Name
	for what, spoilt := range map[string][]byte{
		"empty":     {},
		"not one":   []byte("some text"),
		"cut short": good[:3*os.Getpagesize()],
		"zeroed":    slices.Concat(good[:2*os.Getpagesize()], make([]byte, len(good)-2*os.Getpagesize())),
		"changed":   bytes.ReplaceAll(good, []byte(`"`+name+`"`), []byte(`"`+strings.ToUpper(name)+`"`)),
	} {
		path := filepath.Join(t.TempDir(), "index")
		testbed.Must(t, os.WriteFile(path, spoilt, 0o600))
		p.index, err = Open(path)
		testbed.Must(t, err)
		if err = p.index.Update(t.Context(), whole(p.records), anyRoom); err == nil {
			filter, _ := ledger.ParseRunQuery(commands.RunQuery{}, nil)
			_, err = p.index.Runs(filter, p.now)
		}
		if noticed := errors.Is(err, ErrDamaged); noticed != (what == "changed") || !noticed && asJSON(p.runs(commands.RunQuery{})) != want {
			t.Errorf("a file that is %s gives %v", what, err)
		}
		p.index.Close()
	}
}

func TestALongLifeHasFewTerms(t *testing.T) {
	entry := &ledger.Entry{First: 1000, Last: 1_000_000_000, Closed: true}
	terms := termsOf(entry)
	for _, seq := range []uint64{entry.First + blockCommits, 123_456_789, entry.Last} {
		if !slices.ContainsFunc(carriedInto(seq/blockCommits), func(t term) bool { return slices.Contains(terms, t) }) {
			t.Errorf("it is not found at commit %d", seq)
		}
	}
	if len(terms) > 20 {
		t.Errorf("it has %d terms", len(terms))
	}
}
