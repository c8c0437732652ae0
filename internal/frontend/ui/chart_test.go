package ui

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/cellactor/cellactor/commands"
	"github.com/cellactor/cellactor/events"
)

func TestThePeakIsExactAtAnyZoom(t *testing.T) {
	// Within a millisecond of a day, 18 pods run at once, and 12 more one after another.
	began := time.Now().Add(-24 * time.Hour).UnixMilli()
	var log script
	var together []*lane
	for i := range 18 {
		together = append(together, log.pod(fmt.Sprint("ci/a", i), began+1000, commands.StageRunning, ""))
	}
	for _, l := range together[4:] {
		log.change(l, began+1000, commands.StageDeleted, "")
	}
	for i := range 12 {
		log.change(log.pod(fmt.Sprint("ci/b", i), began+1000, commands.StageRunning, ""), began+1000, commands.StageDeleted, "")
	}
	s := log.serve(t, began)
	p := open(t, s)
	p.Expect("#peak", "Up to 18 pods at once")
	p.Filter("ci/b")
	p.Expect("#peak", "Up to 1 pod at once")
	p.Enter("#goto", "#last=3600s")
	p.Expect("#peak", "Up to 4 pods at once")
	p.Enter("#goto", "#"+between(began, began+2000))
	p.Expect("#peak", "Up to 18 pods at once")

	for i := range 20 {
		log.pod(fmt.Sprint("ci/c", i), began+1500, commands.StageWaiting, "")
	}
	log.extend(s)
	p.Expect("#peak", "Up to 24 pods at once")
	p.ClickOn("#legend button", "Running")
	p.Expect("#peak", "Up to 18 pods at once")

	// A pod has failed before it has let go of its cell.
	for _, stage := range []commands.Stage{commands.StageKept, commands.StageReleasing, commands.StageTerminating, commands.StageFinished} {
		log.pod("ml/"+strings.ToLower(string(stage)), began+1600, stage, "")
		log.failed()
	}
	log.extend(s)
	p.Enter("#goto", "#namespace=ml&stages=Failed")
	p.Expect("#legend button:not(.none)", "Kept 1", "Releasing 1", "Failed 4", "Terminating 1")
	p.Expect(names, "ml/finished", "ml/terminating", "ml/releasing", "ml/kept")
	p.Until(`peak.textContent === ""`)
}

// between gives the part of an address that zooms to two times.
func between(from, to int64) string {
	return "from=" + time.UnixMilli(from).UTC().Format(time.RFC3339Nano) + "&to=" + time.UnixMilli(to).UTC().Format(time.RFC3339Nano)
}

func TestCostByNamespaceOverTime(t *testing.T) {
	const hour = 3_600_000
	began := time.Now().Add(-24 * time.Hour).UnixMilli()
	var log script
	onCell := func(path string, from, to int64, hourly float64) *lane {
		pod := log.pod(path, began+from, commands.StageRunning, "")
		cell := log.pod("/cell-"+pod.Name, began+from, commands.StageClaimed, "")
		cell.Kind = events.KindNode
		cell.charges.Store(&[]charge{
			{From: began + from, To: began + to, Hourly: hourly, Unpriced: hourly == 0, Payer: pod.Namespace, Pod: pod.ID},
			{From: began + to, To: began + to + hour, Hourly: hourly, Unpriced: hourly == 0, Payer: "(idle)"},
		})
		return pod
	}
	onCell("ml/train", 0, 2*hour, 3)
	onCell("ci/lint", 2*hour, 4*hour, 1.5)
	onCell("lab/local", 3*hour, 4*hour, 0)
	s := log.serve(t, began)
	p := open(t, s)
	p.Expect("#total", "Cost of 3 pods: $9.0000 + unknown for 5 h 0 min of cell time")
	p.ClickOn(".row", "local")
	p.Expect("#cost", "unknown for 1 h 0 min of cell time")
	p.Choose("#namespace", "ml")
	p.Expect("#total", "Cost of 1 pod: $6.0000 for 2 h 0 min of cell time")

	p.Enter("#goto", "#chart=cost&"+between(began+hour, began+4*hour))
	p.Expect("#payers li", "ci $3.0000", "lab unknown", "ml $3.0000")
	p.Expect("#peak", "The top is $3.0000 an hour, without the unknown")
	// First ml fills the chart, and then ci half of it.
	p.Until(`{
		const copy = new OffscreenCanvas(chart.width, chart.height).getContext("2d", {willReadFrequently: true});
		copy.drawImage(chart, 0, 0);
		const at = (x, y) => "rgba(" + copy.getImageData(x * chart.width, y * chart.height, 1, 1).data.join(", ") + ")";
		const [ci, , ml] = [...payers.querySelectorAll(".swatch")].map((e) => getComputedStyle(e).backgroundColor)
			.map((colour) => colour.replace("rgb", "rgba").replace(")", ", 255)"));
		at(0.2, 0.1) === ml && at(0.2, 0.9) === ml && at(0.5, 0.6) === ci && at(0.5, 0.4) === "rgba(0, 0, 0, 0)";
	}`)
	p.Click("#chart-time")
	p.Expect("#payers li", "ci 2 h 0 min", "lab 1 h 0 min", "ml 1 h 0 min")
	p.Expect("#peak", "Cells in use; the top is 2")

	p.Enter("#goto", "#show=node&chart=cost&at="+time.UnixMilli(began+3*hour).UTC().Format(time.RFC3339Nano))
	p.Expect("#total", "Cost of 3 nodes: $10.5000 for 4 h 0 min of cell time")
	p.ExpectIn("#payers li", "(idle) $3.0000", "ci $1.5000", "ml $6.0000")

	// A CronJob has the cost of its Jobs' pods, and of no others.
	cronJob := log.pod("ml/nightly", began+5*hour, stageScheduled, "")
	cronJob.Kind, cronJob.UID = events.KindCronJob, "nightly"
	for i := range int64(2) {
		from := began + (5+i)*hour
		job := log.pod(fmt.Sprint("ml/nightly-", i), from, commands.StageRunning, "")
		job.Kind, job.UID, job.Owner = events.KindJob, job.Name, cronJob.UID
		onCell(job.Namespace+"/"+job.Name+"-0", from-began, from-began+hour, 2).Owner = job.UID
	}
	log.extend(s)
	p.Click("#live")
	p.Expect("#count-cronjob", "1")
	p.Enter("#goto", fmt.Sprint("#show=cronjob&select=ml/nightly@", cronJob.ID))
	p.Expect("#total, #cost", "Cost of 1 CronJob: $4.0000 for 2 h 0 min of cell time", "$4.0000 for 2 h 0 min of cell time")

	// A pod stays on a host for an hour, and for two more once that has joined again.
	roamer := log.pod("ml/roamer", began+8*hour, commands.StageWaiting, "")
	var stays []charge
	for _, stay := range [][2]int64{{began + 8*hour, began + 9*hour}, {began + 9*hour, began + 11*hour}} {
		host := log.pod("/rack", stay[0], commands.StageClaimed, "")
		host.Kind = events.KindNode
		log.change(roamer, stay[0], commands.StageRunning, "")
		log.on("rack")
		log.change(host, stay[1], commands.StageTerminated, "")
		log.change(roamer, stay[1], commands.StageWaiting, "")
		stays = append(stays, charge{From: stay[0], To: stay[1], Hourly: 1, Payer: "ml", Pod: roamer.ID, Host: "rack"})
	}
	roamer.charges.Store(&stays)
	log.extend(s)
	p.Enter("#goto", "#show=node&text=rack")
	p.Expect("#total", "Cost of 2 nodes: $3.0000 for 3 h 0 min of cell time")
	p.Click(".row")
	p.Expect("#cost", "$2.0000 for 2 h 0 min of cell time")
}
