//go:build e2e && linux

package e2e

import (
	"fmt"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/cellactor/cellactor/commands"
	"github.com/cellactor/cellactor/internal/dev/testbed/browser"
)

// inPage runs a part of a test with the page of cellactor ui. The browser has quit when it returns, as no process may be left.
func (s *site) inPage(part func(p *browser.Tab)) {
	ui := s.background(s.program, "ui")
	defer ui.kill()
	ui.awaitOutput("/\n")
	var chromium browser.Browser
	defer chromium.Quit()
	part(chromium.Open(s, strings.TrimSpace(ui.stdout.String())))
}

// billed gives the total of audit cost, as the page writes it.
func (s *site) billed(args ...string) string {
	s.Helper()
	type bill struct{ Total struct{ Dollars *float64 } }
	dollars := decode[bill](s, s.run(append([]string{"audit", "cost", "-o", "json"}, args...)...).ok()).Total.Dollars
	if dollars == nil || *dollars < 0.0001 {
		s.Fatalf("audit cost %q has no total to compare", args)
	}
	return fmt.Sprintf("$%.4f", *dollars)
}

func TestThePageShowsRealContainers(t *testing.T) {
	onSite(t, func(s *site) {
		s.up()
		finishInit, goOn := s.witness.hold("init"), s.witness.hold("main")
		talker := s.script("talker", corev1.RestartPolicyNever,
			"echo one", s.witness.call("main"), "echo oops >&2", s.witness.call("end"), "echo two", "mkdir /out", "echo '<b>done' > /out/r.html")
		talker.Spec.InitContainers = s.script("", "", "echo preparing", s.witness.call("init")).Spec.Containers
		talker.Spec.InitContainers[0].Name = "prepare"
		finish := s.witness.hold("end")
		s.apply(annotated(talker, "artifacts", "main:/out"))
		s.apply(s.script("crasher", corev1.RestartPolicyAlways, "echo again", "exit 7"))

		s.inPage(func(p *browser.Tab) {
			p.ClickOn(".row", "talker")
			p.ExpectIn("#facts dd", "prepare · "+s.busybox()+" · Running")
			p.Expect("#output-note", "Nothing so far.")
			p.Choose("#container", "prepare")
			p.Expect("#output div", "preparing")
			finishInit()
			p.ExpectIn("#facts dd", "prepare · "+s.busybox()+" · Exit code 0, Completed")

			p.Choose("#container", "main")
			p.Expect("#output div", "one")
			goOn()
			p.Expect("#output .stderr", "oops")
			finish()
			p.Expect("#output div", "one", "oops", "two")
			p.Expect("#state > :first-child", "Succeeded")
			p.ExpectIn("#cost", "unknown for ")
			p.ClickOn("summary", "Artifact main:/out")
			if name, content := p.Download("#contents a", "r.html"); name != "r.html" || string(content) != "<b>done\n" {
				t.Errorf("the browser has saved %s with %q", name, content)
			}

			p.ClickOn(".row", "crasher")
			p.Expect(".row .status.bad", "CrashLoopBackOff")
			p.ExpectIn("#output div", "again\nagain")
			p.ExpectIn("#facts dt", "Restarts")
			p.ExpectIn("#story", "code 7")
		})
	})
}

func TestThePageShowsAHostAndItsDaemonSet(t *testing.T) {
	onRack(t, func(r *rack) {
		r.config.Prices.CPUHour = 360
		r.up()
		r.join("big")
		r.applyDaemonSet("one", nil)
		daemon := r.awaitDaemons("one", "big")[0].Name
		r.runJob("once")
		r.awaitStage("once", commands.StageFinished)
		total := r.billed()

		r.inPage(func(p *browser.Tab) {
			p.ClickOn(".row", daemon)
			p.ExpectIn("#facts dd", "admin\nDaemonSet logs\nRunning\nbig\nno cell time")
			p.ClickOn("#facts button", "big")
			p.Expect(".row", "bigIdle")
			p.Expect("#facts li", "default/once", "default/"+daemon)
			p.ExpectIn("#cost", total+" for ")
			p.ClickOn("#facts button", "once")
			p.Expect("#title", "default/once")
			p.ExpectIn("#cost", total+" for ")
		})
	})
}

func TestThePageAgreesWithAuditCostOnEC2(t *testing.T) {
	inAccount(t, func(a *account) {
		a.config.Limits.MaxCostPerHour = new(100.0)
		a.up()
		// A dear type makes seconds show in four decimals.
		const dearType = "c6i.metal"
		pod := annotated(a.script("train", corev1.RestartPolicyNever, "true"), "instance-type", dearType)
		pod.Namespace = "ml"
		a.apply(pod)
		a.pipe(fmt.Sprintf(`{apiVersion: batch/v1, kind: Job, metadata: {name: sweep, namespace: ci}, spec: {template: {
			metadata: {annotations: {cellactor/instance-type: %s}},
			spec: {restartPolicy: Never, containers: [{name: main, image: %q, command: ["true"]}]}}}}`, dearType, a.busybox()),
			"apply", "-f", "-", "--wait").ok()
		a.run("wait", "--for=finished", "-n", "ml", "pod/train").ok()
		a.awaitEmpty(2)
		ml, ci, all := a.billed("-n", "ml"), a.billed("-n", "ci", "-l", "job-name=sweep"), a.billed()

		a.inPage(func(p *browser.Tab) {
			p.Click("#chart-cost")
			p.Expect("#payers li", "ci "+ci, "ml "+ml)
			p.Choose("#namespace", "ml")
			p.ExpectIn("#total", "Cost of 1 pod: "+ml+" for ")
			p.Click(".row")
			p.ExpectIn("#cost", ml+" for ")
			p.ClickOn("#facts button", "i-")
			p.ExpectIn("#total", "Cost of 2 nodes: "+all+" for ")
			p.Filter(p.Texts("#title")[0])
			p.ExpectIn("#total", "Cost of 1 node: "+p.Texts("#cost")[0])
			p.Enter("#goto", "#show=job")
			p.Click(".row")
			p.Expect("#title", "ci/sweep")
			p.ExpectIn("#cost", ci+" for ")
		})
	})
}
