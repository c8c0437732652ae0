package mirror

import (
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/cellactor/cellactor/commands"
	"github.com/cellactor/cellactor/events"
	"github.com/cellactor/cellactor/internal/kube/podspec"
)

func TestAKubeletsEventsFollowFromTheLog(t *testing.T) {
	status := func(fields string) events.Event {
		return events.StatusReported{Status: *parse[corev1.PodStatus](t, `{containerStatuses: [{name: main, image: app, `+fields+`}]}`)}
	}
	waits := func(reason string) events.Event {
		return status(`state: {waiting: {reason: ` + reason + `, message: why}}`)
	}
	runs := func(id string) events.Event { return status(`containerID: ` + id + `, state: {running: {}}`) }
	progress := status(`state: {waiting: {reason: ContainerCreating, message: Pulling image app}}`)
	pulled := events.ImagePulled{Container: "main", Image: "app"}
	fails := func(check events.Check, stops bool) events.Event {
		return events.CheckFailed{Container: "main", Check: check, Stops: stops}
	}
	const started = "Pulled Created Started"
	for name, c := range map[string]struct {
		log  []events.Event
		want string
	}{
		"a cached image": {[]events.Event{runs("a"), runs("a")}, started},
		"a quick pull":   {[]events.Event{pulled, runs("a")}, "Pulling " + started},
		"a long pull":    {[]events.Event{progress, progress, pulled, runs("a")}, "Pulling " + started},
		"a failed pull":  {[]events.Event{waits("ErrImagePull"), waits("ErrImagePull"), waits("ImagePullBackOff")}, "Pulling Failed BackOff"},
		"a restart":      {[]events.Event{runs("a"), fails(events.LivenessProbe, true), runs("b")}, started + " Unhealthy Killing " + started},
		"a crash loop": {
			[]events.Event{runs("a"), status(`containerID: a, state: {waiting: {reason: CrashLoopBackOff}}`)}, started + " BackOff",
		},
		"a failed start": {
			[]events.Event{status(`containerID: a, state: {terminated: {containerID: a, reason: StartError}}`)}, "Pulled Created Failed",
		},
		"a missing Secret": {
			[]events.Event{status(`state: {waiting: {reason: ContainerCreating}}`), waits("ContainerCreating"), waits("ContainerCreating")},
			"FailedMount",
		},
		"a missing key": {[]events.Event{waits("CreateContainerConfigError")}, "Failed"},
		"failed hooks": {
			[]events.Event{fails(events.PostStartHook, true), fails(events.PreStopHook, false)}, "FailedPostStartHook Killing FailedPreStopHook",
		},
		"a deletion":          {[]events.Event{runs("a"), events.DeletionRequested{}, events.DeletionRequested{}}, started + " Killing"},
		"nothing to be ended": {[]events.Event{events.DeletionRequested{}}, ""},
	} {
		asKubelet := NewKubelet(parse[corev1.Pod](t, `{spec: {containers: [{name: main}]}}`))
		var got []string
		for _, event := range c.log {
			for _, told := range asKubelet.Tell(event) {
				got = append(got, told.Reason)
			}
		}
		if strings.Join(got, " ") != c.want {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
	}
}

func TestADisruptionComesInTheWriteThatFailsThePod(t *testing.T) {
	reclaimed := shown(t, commands.StageRunning, running)
	reclaimed.report(t, commands.StageFinished, `{phase: Failed, conditions: [{type: DisruptionTarget, status: "True"}]}`)
	forgotten := shown(t, commands.StageRunning, running)
	forgotten.Mirror, forgotten.Holder = nil, nil
	for name, f := range map[string]Facts{"reclaimed": reclaimed, "forgotten": forgotten} {
		status := decide(t, f).Status
		if status.Phase != corev1.PodFailed || podspec.Condition(*status, corev1.DisruptionTarget).Status != corev1.ConditionTrue {
			t.Errorf("%s: the status is %+v", name, status)
		}
	}
}

func TestWhatAKubeletRefusesHasAKubeletsReason(t *testing.T) {
	for _, c := range []struct{ field, metadata, want string }{
		{"spec.os", "{}", "Failed PodOSNotSupported"},
		{"spec.securityContext.sysctls[0].name", "{}", "Failed SysctlForbidden"},
		{"spec.os", "{ownerReferences: [{controller: true}]}", "Pending PodOSNotSupported"},
		{"spec.volumes[0].nfs", "{}", "Pending Refused"},
	} {
		pod := parse[corev1.Pod](t, `{metadata: `+c.metadata+`, spec: {restartPolicy: Always}}`)
		step, _ := Refused(Facts{Pod: pod}, commands.RefuseField(c.field, "no"))
		if got := string(step.Status.Phase) + " " + step.Status.Reason; got != c.want {
			t.Errorf("%s: got %q, want %q", c.field, got, c.want)
		}
	}
}

func TestAPodWithInitContainersIsInitializingFromItsFirstStatus(t *testing.T) {
	pod := parse[corev1.Pod](t, `{spec: {restartPolicy: Never, initContainers: [{name: init}], containers: [{name: main}]}}`)
	for _, c := range podspec.Statuses(*decide(t, Facts{Pod: pod, Delivered: true}).Status) {
		if c.State.Waiting.Reason != "PodInitializing" {
			t.Errorf("%s waits as %s", c.Name, c.State.Waiting.Reason)
		}
	}
}
