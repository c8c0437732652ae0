package audit_test

import (
	"fmt"
	"maps"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/cellactor/cellactor/actors/pod"
	"github.com/cellactor/cellactor/client"
	"github.com/cellactor/cellactor/commands"
	"github.com/cellactor/cellactor/events"
	"github.com/cellactor/cellactor/internal/api/protocol"
	"github.com/cellactor/cellactor/internal/dev/testbed"
	"github.com/cellactor/cellactor/internal/history/audit"
	"github.com/cellactor/cellactor/internal/history/ledger"
)

func (d *draft) bill(t *testing.T, query commands.CostQuery) ledger.Bill {
	t.Helper()
	return d.billAt(t, time.Time{}, query)
}

func (d *draft) billAt(t *testing.T, now time.Time, query commands.CostQuery) ledger.Bill {
	t.Helper()
	bill, err := audit.Whole{Source: d, Now: now}.Cost(t.Context(), query)
	testbed.Must(t, err)
	return bill
}

func within(scope commands.Scope) commands.CostQuery { return commands.CostQuery{Scope: scope} }

func between(from, to int) commands.CostQuery {
	return within(commands.Scope{Since: second(from), Until: second(to)})
}

// summary gives each row as payer:seconds:dollars, with a ? if a part has no price.
func summary(bill ledger.Bill) string {
	var rows []string
	for _, row := range bill.Rows() {
		name := row.Use
		if row.Use == string(ledger.UsePod) {
			name = strings.Trim(row.Namespace+"/"+row.Pod+row.Label+row.User, "/")
		}
		rows = append(rows, fmt.Sprintf("%s:%d:%g%s", name, row.Millis/1000, row.Dollars, strings.Repeat("?", int(min(row.UnpricedMillis, 1)))))
	}
	return strings.Join(rows, " ")
}

// everyUse ends at second 500.
func everyUse() *draft {
	d, cold, warm, daemon := &draft{}, events.PodKey("ci", "cold"), events.PodKey("ml", "warm"), events.PodKey("ops", "daemon")
	// A cell is bought for cold: 20 s of boot, 1 s idle, and 69 s from the claim on.
	d.create(0, cold, "1", map[string]string{"team": "a"})
	d.register(10, "bought", perSecond)
	d.ready(30, "bought")
	d.claim(31, cold, 1, "bought", protocol.WorkloadSlot)
	d.terminate(100, "bought", protocol.EndUsed)
	d.remove(100, cold)
	// A warm cell at twice the price waits 100 s, with a daemon pod, and is still open.
	d.register(100, "pooled", 2*perSecond)
	d.ready(120, "pooled")
	d.create(120, daemon, "2", nil)
	d.claim(120, daemon, 1, "pooled", "daemon/ops/log")
	d.create(199, warm, "3", nil)
	d.claim(200, warm, 1, "pooled", protocol.WorkloadSlot)

	d.register(200, "dud", perSecond)
	d.terminate(205, "dud", protocol.EndBootTimeout)
	d.register(210, "stray", 0)
	d.terminate(217, "stray", protocol.EndOrphaned)
	d.write(220, events.NodeKey("bought"), events.NodeEnding{Reason: protocol.EndOrphaned})
	d.write(223, events.NodeKey("bought"), events.NodeTerminated{})
	d.register(300, "aside", perSecond)
	d.write(300, events.NodeKey("aside"), events.NodeSetAside{})
	d.terminate(340, "aside", protocol.EndDeleted)
	d.write(400, events.NodeKey("host"), events.NodeRegistered{Machine: events.Machine{ID: "host", Provider: events.HostProvider}})
	d.create(400, webKey, "4", nil)
	d.claim(500, webKey, 1, "host", protocol.WorkloadSlot)
	return d
}

func TestCostsWorkedByHand(t *testing.T) {
	const others = " idle:101:201 never-ready:5:5 orphaned:10:0? set-aside:40:40"
	for want, query := range map[string]commands.CostQuery{
		"ml/warm:300:600 ci/cold:89:89" + others: {},
		"user-199:300:600 user-0:89:89" + others: {By: "user"},
		":300:600 a:89:89" + others:              {By: "label=team"},
		"ml/warm:300:600":                        within(commands.Scope{Namespace: "ml"}),
		"ci/cold:89:89":                          within(commands.Scope{LabelSelector: "team=a"}),
		"ci/cold:5:5":                            between(20, 25),
		"ci/cold:10:10 idle:10:20":               between(90, 110),
		"ci/cold:20:20":                          within(commands.Scope{SinceSeq: 2, UntilSeq: 3}),
		"":                                       within(commands.Scope{Since: second(600)}),
	} {
		wantText(t, summary(everyUse().bill(t, query)), want)
	}
	wantText(t, summary(everyUse().billAt(t, second(1000), commands.CostQuery{By: "namespace"})), "ml:800:1600 ci:89:89"+others)
}

func TestAJobsPodsAreBilledWhatTheyCountThemselves(t *testing.T) {
	d, ofJob := &draft{}, map[string]string{batchv1.JobNameLabel: "sweep"}
	d.write(0, events.NodeKey("host"), events.NodeRegistered{Machine: events.Machine{ID: "host", Provider: events.HostProvider}})
	for i, node := range []string{"host", "local", "host"} {
		key, at := events.PodKey("red", fmt.Sprint("pod-", i)), 100*i
		d.create(at, key, fmt.Sprint(i), []map[string]string{ofJob, ofJob, nil}[i])
		chosen := events.NodeChosen{Host: node == "host", HourlyPrice: perSecond}
		chosen.Claim = events.Claim{Namespace: "red", Pod: key.Name, UID: fmt.Sprint(i), Attempt: 1, Node: node, Slot: protocol.WorkloadSlot}
		if !chosen.Host {
			chosen.BootMillis = 5000
			d.register(at, node, 0)
			d.ready(at+5, node)
		}
		d.write(at+10, key, chosen)
		d.write(at+10, events.NodeKey(node), events.SlotClaimed{Claim: chosen.Claim})
		d.write(at+10, key, events.Bound{Node: node})
		if !chosen.Host {
			d.terminate(at+40, node, protocol.EndUsed)
		}
		d.write(at+40, key, events.PodFinished{Phase: corev1.PodSucceeded}, events.Unbound{})
		counted := pod.State{}
		for commit, err := range audit.Commits(t.Context(), d, client.LogOptions{}) {
			testbed.Must(t, err)
			for _, event := range commit.Events {
				if commit.Key() == key {
					counted = pod.Rules{}.Evolve(counted, event, commit.Commit)
				}
			}
		}
		d.write(at+50, key, events.PodExpired{})
		rows := d.bill(t, commands.CostQuery{}).Rows()
		billed := rows[slices.IndexFunc(rows, func(row ledger.Row) bool { return row.Pod == key.Name })]
		if counted.Dollars == 0 || math.Abs(billed.Dollars-counted.Dollars) > 1e-9 {
			t.Errorf("on %s, a pod counts $%v and is billed $%v", node, counted.Dollars, billed.Dollars)
		}
	}
	ofSweep := commands.CostQuery{By: "namespace", Scope: commands.Scope{LabelSelector: batchv1.JobNameLabel + "=sweep"}}
	wantText(t, summary(d.bill(t, ofSweep)), "red:65:65")
	byJob := commands.CostQuery{By: "label=" + batchv1.JobNameLabel, Scope: commands.Scope{Namespace: "red"}}
	wantText(t, summary(d.bill(t, byJob)), "sweep:65:65 :30:30")
}

func TestACostRefusesAPartOfAHistory(t *testing.T) {
	d := everyUse()
	_, err := audit.Whole{Source: d}.Cost(t.Context(), within(commands.Scope{UntilSeq: 999}))
	wantText(t, err, fmt.Sprintf("the history ends with commit %d, before commit 999", len(d.records)))
	d.records = slices.Delete(d.records, 1, 2)
	_, err = audit.Whole{Source: d, Gapless: true}.Cost(t.Context(), commands.CostQuery{})
	wantText(t, err, "commit 3 stands where commit 2 should, and a cost takes the whole history, in order")
}

func TestATotalHoldsCenturies(t *testing.T) {
	const year = 365 * 24 * 3600
	var d draft
	for n := range 1000 {
		d.register(0, fmt.Sprint("cell-", n), 1)
	}
	wantText(t, summary(d.billAt(t, second(year), commands.CostQuery{})), "idle:31536000000:8.76e+06")
}

// randomHistory interleaves cells that meet every fate, and adds up their lifetimes by itself.
func randomHistory(dice *rand.Rand) (d *draft, pods []events.Key, whole ledger.Usage, now int) {
	d = &draft{}
	var lives [][]func()
	var open []func()
	for n := range 1 + dice.IntN(12) {
		cell, pod, hourly := fmt.Sprint("cell-", n), events.PodKey(fmt.Sprint("ns-", n%3), fmt.Sprint("pod-", n)), float64(dice.IntN(4))*0.37
		began, ended := 0, false
		count := func() {
			millis := int64(now-began) * 1000
			if !ended && hourly == 0 {
				whole = whole.Plus(ledger.Usage{Millis: millis, UnpricedMillis: millis})
			} else if !ended {
				whole = whole.Plus(ledger.Usage{Millis: millis, Dollars: hourly * float64(now-began) / 3600})
			}
			ended = true
		}
		life, reason := []func(){func() { began = now; d.register(now, cell, hourly) }}, protocol.EndSurplus
		switch fate := dice.IntN(8); fate {
		case 0:
			reason = protocol.EndBootTimeout
		case 1:
			reason = protocol.EndOrphaned
		case 2:
			life = append(life, func() { d.ready(now, cell) })
		case 3:
			life = append(life, func() { d.write(now, events.NodeKey(cell), events.NodeSetAside{}) })
		default:
			life, pods = append(life, func() { d.ready(now, cell) }), append(pods, pod)
			life = slices.Insert(life, dice.IntN(3), func() { d.create(now, pod, cell, nil) })
			life = append(life, func() { d.claim(now, pod, 1, cell, protocol.WorkloadSlot) })
		}
		if dice.IntN(4) > 0 {
			life = append(life, func() { count(); d.terminate(now, cell, reason) })
		}
		lives, open = append(lives, life), append(open, count)
	}
	for len(lives) > 0 {
		i := dice.IntN(len(lives))
		now += dice.IntN(20)
		lives[i][0]()
		if len(lives[i]) == 1 {
			lives = slices.Delete(lives, i, i+1)
		} else {
			lives[i] = lives[i][1:]
		}
	}
	for _, count := range open {
		count()
	}
	return d, pods, whole, now
}

func sameUsage(a, b ledger.Usage) bool {
	return a.Millis == b.Millis && a.UnpricedMillis == b.UnpricedMillis && math.Abs(a.Dollars-b.Dollars) < 1e-9
}

func byPayer(bills ...ledger.Bill) ledger.Bill {
	rows := ledger.Bill{}
	for _, bill := range bills {
		for _, row := range bill.Rows() {
			rows[row.Payer] = rows[row.Payer].Plus(row.Usage)
		}
	}
	return rows
}

func TestRowsWindowsAndStoriesAddUp(t *testing.T) {
	for seed := range uint64(300) {
		dice := rand.New(rand.NewPCG(seed, 0))
		d, pods, whole, now := randomHistory(dice)
		for _, by := range []string{"pod", "namespace", "user", "label=team"} {
			if total := ledger.Total(d.bill(t, commands.CostQuery{By: by}).Rows()); !sameUsage(total, whole) {
				t.Fatalf("seed %d: the rows add up to %v, and the lifetimes to %v", seed, total, whole)
			}
		}
		rows := byPayer(d.bill(t, commands.CostQuery{}))
		for _, cut := range []audit.Moment{{Time: second(dice.IntN(now + 1))}, {Seq: 1 + dice.Uint64N(uint64(len(d.records)))}} {
			before, after := commands.Scope{Until: cut.Time, UntilSeq: cut.Seq}, commands.Scope{Since: cut.Time, SinceSeq: cut.Seq}
			halves := byPayer(d.bill(t, within(before)), d.bill(t, within(after)))
			if !maps.EqualFunc(halves, rows, sameUsage) {
				t.Fatalf("seed %d: the windows around %v add up to %v, not %v", seed, cut, halves, rows)
			}
		}
		for _, pod := range pods {
			story, _, err := audit.ReadStory(t.Context(), d, pod, "", second(now))
			testbed.Must(t, err)
			payer := commands.Payer{Use: string(ledger.UsePod), Namespace: pod.Namespace, Pod: pod.Name, UID: story.Fold.State.UID()}
			if cost, _ := story.Cost(); !sameUsage(cost, rows[payer]) {
				t.Fatalf("seed %d: the story of %s has %v, and the bill %v", seed, pod, cost, rows)
			}
		}
	}
}

func TestAStoppedCellCostsOnlyItsDisk(t *testing.T) {
	d, job, key := &draft{}, events.PodKey("ci", "job"), events.NodeKey("cell")
	d.write(0, key, events.NodeRegistered{Machine: events.Machine{
		ID: "cell", Provider: "ec2", HourlyPrice: 10 * perSecond, DiskPrice: perSecond,
	}})
	d.ready(10, "cell")
	d.write(10, key, events.NodeStopping{})
	d.write(20, key, events.NodeStopped{})
	d.create(100, job, "1", nil)
	d.write(100, key, events.NodeStarting{})
	d.claim(110, job, 1, "cell", protocol.WorkloadSlot)
	d.write(300, key, events.NodeStopped{ByItself: true, At: second(200)})
	d.write(310, key, events.NodeStarting{})
	d.write(320, key, events.NodeEnding{Reason: protocol.EndUsed})
	d.write(330, key, events.NodeShuttingDown{})
	d.write(700, key, events.NodeTerminated{})
	for want, query := range map[string]commands.CostQuery{
		"ci/job:220:1210 idle:110:380": {},
		"idle:10:55":                   between(15, 25),
		"ci/job:50:50":                 between(220, 270),
		"":                             within(commands.Scope{Since: second(330)}),
	} {
		wantText(t, summary(d.bill(t, query)), want)
	}
}

func TestAStopIsNeverDatedBeforeTheLastStart(t *testing.T) {
	d, key := &draft{}, events.NodeKey("cell")
	d.write(0, key, events.NodeRegistered{Machine: events.Machine{
		ID: "cell", Provider: "ec2", HourlyPrice: 10 * perSecond, DiskPrice: perSecond,
	}})
	d.write(10, key, events.NodeStopped{})
	d.write(20, key, events.NodeStarting{})
	d.write(30, key, events.NodeStopped{ByItself: true, At: second(10)})
	wantText(t, summary(d.billAt(t, second(100), commands.CostQuery{})), "idle:100:190")
}
