package ui

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/labels"

	"github.com/cellactor/cellactor/client"
	"github.com/cellactor/cellactor/commands"
	"github.com/cellactor/cellactor/internal/control/controller/controllertest"
)

func TestSelectorsPickWhatKubernetesPicks(t *testing.T) {
	sets := []labels.Set{
		{}, {"batch": "nightly"}, {"batch": "night"}, {"batch": ""}, {"my-batch": "nightly"}, {"batch": "Nightly", "n": "007"},
		{"a.io/batch": "nightly", "n": "7"}, {"batch": "nightly", "n": "12", "constructor": "x"}, {"n": "1e3"},
		{"n": "9223372036854775807"}, {"n": "9223372036854775808"}, {"in": "notin"},
	}
	var log script
	for i, set := range sets {
		log.pod(fmt.Sprint("ci/p", i), time.Now().UnixMilli(), commands.StageRunning, set.String())
	}
	p := open(t, log.serve(t, log[0].Time))
	var before []string
	for _, text := range []string{
		"batch=nightly", "batch!=nightly", "batch == night", "batch", "!batch", "batch=", "batch in (night, nightly)", "batch in ()",
		"batch notin (nightly,)", "a.io/batch=nightly", "batch,n>7", "n>6", "n<8", "n>9223372036854775806", "constructor", "toString",
		"in in (notin)", "batch=night,batch=nightly", "",
	} {
		selector, err := labels.Parse(text)
		must(t, err)
		var want []string
		for i, set := range slices.Backward(sets) {
			if selector.Matches(set) {
				want = append(want, fmt.Sprint("ci/p", i))
			}
		}
		if slices.Equal(want, before) {
			t.Fatalf("%q picks what the selector before it does, so the test cannot tell whether it has been applied", text)
		}
		p.Enter("#labels", text)
		p.Expect(names, want...)
		p.Expect("#selector-problem", "")
		before = want
	}

	for _, bad := range []string{"batch in nightly", "batch=a b", "n>x", "-batch=1"} {
		_, err := labels.Parse(bad)
		p.Enter("#labels", bad)
		p.Expect("#selector-problem", "The label selector is not applied: "+err.Error())
		p.Expect(names, before...)
	}
	p.Click("#clear")
	p.Filter("batch=nightly")
	p.Expect(names, "ci/p7", "ci/p1")
	p.Expect("#selector-problem", "")
}

func TestFiltersByLabelUserAndOutcome(t *testing.T) {
	r := newRig(t)
	ann := r.as("ann")
	nightly := labels.Set{"batch": "nightly"}
	r.remove(ann.run(labelled(task("ci/gone", "exit", "1"), nightly), commands.StageFinished))
	r.run(labelled(task("ci/bad", "exit", "2"), labels.Set{"batch": "weekly"}), commands.StageFinished)
	r.run(labelled(task("ci/good", "exit", "0"), nightly), commands.StageFinished)
	web := ann.run(task("shop/web"), commands.StageRunning)
	p := open(t, r.serve())

	p.Choose("#outcome", "Failed")
	p.Expect(statuses, "Failed: Error", "Failed, deleted")
	p.Choose("#user", "ann")
	p.Expect(names, "ci/gone")
	p.Choose("#outcome", "Unfinished")
	p.Expect(names, "shop/web")
	p.Click("#clear")
	p.ClickOn("#legend button", "Failed 2")
	p.Expect(names, "ci/bad", "ci/gone")
	p.Click("#clear")

	p.ClickOn(".row", "good")
	p.ClickOn(".label", "batch=nightly")
	p.Expect(names, "ci/good", "ci/gone")
	p.Until(`labels.value === "batch=nightly"`)

	// A label counts from the commit that gave it.
	pod, err := r.client.Pod(t.Context(), web)
	must(t, err)
	_, err = r.client.UpdatePod(t.Context(), labelled(task("shop/"+pod.Name), nightly), client.WriteOptions{})
	must(t, err)
	p.Expect(names, "shop/web", "ci/good", "ci/gone")
	p.Enter("#goto", pod.ResourceVersion)
	p.Expect(names, "ci/good", "ci/gone")
}

func TestAnExpiredPodStillCountsAsFailed(t *testing.T) {
	options := controllertest.Options(t)
	options.Config.Pods.KeepFinished.Duration = time.Second
	r := &rig{TB: t}
	r.start(options)
	_, err := r.client.CreatePod(t.Context(), task("ci/bad", "exit", "1"), client.WriteOptions{})
	must(t, err)
	p := open(t, r.serve())
	p.Choose("#outcome", "Failed")
	p.Expect(statuses, "Failed, expired")
	p.Expect("#legend button:not(.none)", "Failed 1", "Deleted 1")
}
