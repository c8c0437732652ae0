package controller_test

import (
	"fmt"
	"strings"
	"sync"
	"testing"

	batchv1 "k8s.io/api/batch/v1"

	"github.com/cellactor/cellactor/client"
	"github.com/cellactor/cellactor/commands"
	"github.com/cellactor/cellactor/events"
	"github.com/cellactor/cellactor/internal/dev/testbed"
)

func jobManifest(metadata, spec, container string) string {
	return fmt.Sprintf("{apiVersion: batch/v1, kind: Job, metadata: {%s}, spec: {"+
		"template: {spec: {restartPolicy: Never, containers: [{name: main, image: app, %s}]}}, %s}}", metadata, container, spec)
}

func TestTheGatewaysChecksOfJobs(t *testing.T) {
	r := start(t, func(o *setup) { o.Config.Limits.MaxWaitingPods = 50 })

	// Of two users who close a cycle at the same moment, one is refused.
	other := r.as("other", events.Operator)
	for round := range 10 {
		var both sync.WaitGroup
		var replies [2]commands.Reply
		for i, user := range []*rig{r, other} {
			metadata := fmt.Sprintf("name: c%d-%d, annotations: {cellactor/after: job/c%[1]d-%[3]d}", round, i, 1-i)
			both.Go(func() { replies[i] = user.send(commands.ApplyJob, jobManifest(metadata, "", "")) })
		}
		both.Wait()
		if replies[0].OK == replies[1].OK {
			t.Fatalf("got %+v", replies)
		}
	}

	// Those ten wait, and count as ten pods.
	wide := func(name string, parallelism int) string {
		return jobManifest("name: "+name, fmt.Sprint("suspend: true, parallelism: ", parallelism), "")
	}
	r.refuse(commands.TooLarge, commands.ApplyJob, wide("wide", 51))
	r.accept(commands.ApplyJob, wide("wide", 40))
	r.accept(commands.ApplyJob, wide("wide", 40))
	r.refuse(commands.Unavailable, commands.ApplyJob, wide("wide", 41))
	r.refuse(commands.Unavailable, commands.CreateJob, wide("more", 1))
	r.refuse(commands.AlreadyExists, commands.CreateJob, wide("wide", 1))
	r.accept(commands.DeleteJob, "name: wide")

	if refusal := r.send(commands.ApplyJob, jobManifest("name: big", "", "resources: {requests: {cpu: 100}}")); refusal.OK {
		t.Error("a Job that fits no cell is accepted")
	}

	// A repeat finds the generated name again, and a confined viewer hears the Job to its end.
	viewer := r.as("viewer", events.Viewer, "team")
	states := viewer.subscribe("cell.state.job.team.*")
	generated := jobManifest("generateName: run-, namespace: team", "completions: 2, ttlSecondsAfterFinished: 0", "command: [echo]")
	first := r.accept(commands.CreateJob, generated, commands.HeaderMessageID, "once")
	if again := r.accept(commands.CreateJob, generated, commands.HeaderMessageID, "once"); again.Name != first.Name || again.UID != first.UID {
		t.Errorf("%+v, and then %+v", first, again)
	}
	var last commands.JobState
	for !last.Deleted {
		last = next[commands.JobState](r, states)
	}
	if !strings.HasPrefix(last.Name, "run-") || last.Verdict != batchv1.JobComplete || last.Succeeded != 2 {
		t.Errorf("the last state is %+v", last)
	}

	// Its record is found by its UID, and only so.
	r.refuse(commands.NotFound, commands.ListTries, "{namespace: team, name: "+first.Name+"}")
	tries := 0
	for _, err := range viewer.client.FollowTries(t.Context(), commands.Tries{Namespace: "team", Name: first.Name, UID: first.UID}) {
		testbed.Must(t, err)
		tries++
	}
	jobs, err := viewer.client.Jobs(t.Context(), client.Selection{Namespace: "team"})
	if err != nil || tries != 2 || len(jobs) > 0 {
		t.Errorf("%d tries and %d Jobs, %v", tries, len(jobs), err)
	}
}
