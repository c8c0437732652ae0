package cli

import (
	"os/exec"
	"strings"
	"sync"
	"testing"

	"github.com/spf13/cobra"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/cellactor/cellactor/client"
	"github.com/cellactor/cellactor/commands"
	"github.com/cellactor/cellactor/internal/system/lines"
)

func TestEveryCommandHasHelpWithAnExample(t *testing.T) {
	var check func(*cobra.Command)
	check = func(cmd *cobra.Command) {
		if cmd.Short == "" || !strings.Contains(cmd.Example, cmd.CommandPath()) {
			t.Errorf("%s needs a summary and an example", cmd.CommandPath())
		}
		for _, child := range cmd.Commands() {
			check(child)
		}
	}
	check(NewRoot(&Globals{}, "test"))
}

func TestTablesHoldNoControlCharacters(t *testing.T) {
	var out strings.Builder
	if err := (&table{out: &out}).print([]string{"a\x1b[2J\n\t\u202e\u009b", "1"}, []string{"grüß", "2"}); err != nil {
		t.Fatal(err)
	}
	want := `a\x1b[2J\n\t\u202e\u009b   1
grüß                       2
`
	if out.String() != want {
		t.Errorf("got\n%swant\n%s", out.String(), want)
	}
}

func TestAShellReadsQuotedTextBack(t *testing.T) {
	const text = "/a b/it's/$HOME/`pwd`/\"\\\n"
	out, err := exec.CommandContext(t.Context(), "sh", "-c", "printf %s "+shellQuote(text)).Output()
	if err != nil || string(out) != text {
		t.Errorf("got %q, %v", out, err)
	}
}

func TestACutIsMarkedBesideTheOutput(t *testing.T) {
	var stdout, notes strings.Builder
	err := lines.Copy(func(yield func(client.Output, error) bool) {
		yield(client.Output{Cut: 12, Data: []byte("tail")}, nil)
	}, &stdout, &stdout, &notes)
	if err != nil || stdout.String() != "tail" || !strings.Contains(notes.String(), "12 bytes of output were cut") {
		t.Errorf("got %q and %q, %v", stdout.String(), notes.String(), err)
	}
}

func TestPodStatus(t *testing.T) {
	running := corev1.ContainerStatus{Ready: true, State: corev1.ContainerState{Running: &corev1.ContainerStateRunning{}}}
	waiting := func(reason string) corev1.ContainerStatus {
		return corev1.ContainerStatus{State: corev1.ContainerState{Waiting: &corev1.ContainerStateWaiting{Reason: reason}}}
	}
	ended := func(reason string, code int32) corev1.ContainerStatus {
		return corev1.ContainerStatus{State: corev1.ContainerState{Terminated: &corev1.ContainerStateTerminated{Reason: reason, ExitCode: code}}}
	}
	pod := func(phase corev1.PodPhase, reason string, containers ...corev1.ContainerStatus) *corev1.Pod {
		return &corev1.Pod{Status: corev1.PodStatus{Phase: phase, Reason: reason, ContainerStatuses: containers}}
	}
	deleted := pod(corev1.PodRunning, "", running)
	deleted.DeletionTimestamp = &metav1.Time{}
	for want, pod := range map[string]*corev1.Pod{
		"Pending":          pod(corev1.PodPending, ""),
		"NoCapacity":       pod(corev1.PodPending, "NoCapacity", waiting("ContainerCreating")),
		"ImagePullBackOff": pod(corev1.PodPending, "", waiting("ImagePullBackOff"), waiting("ContainerCreating")),
		"Running":          pod(corev1.PodRunning, "", running),
		"CrashLoopBackOff": pod(corev1.PodRunning, "", running, waiting("CrashLoopBackOff")),
		"NotReady":         pod(corev1.PodRunning, "", ended("Completed", 0), running),
		"Completed":        pod(corev1.PodSucceeded, "", ended("Completed", 0)),
		"Error":            pod(corev1.PodFailed, "", ended("Completed", 0), ended("Error", 1)),
		"ExitCode:3":       pod(corev1.PodFailed, "", ended("", 3)),
		"Unknown":          pod(corev1.PodUnknown, "NodeSilent", running),
		"Terminating":      deleted,
	} {
		if got := podStatus(pod); got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}

func TestEachContainerHasItsOwnReason(t *testing.T) {
	got := failureOf(commands.PodState{
		Phase: corev1.PodFailed, Reason: "StartError",
		ExitCodes:   map[string]int32{"a": 137, "b": 128, "c": 1, "d": 0},
		ExitReasons: map[string]string{"a": "OOMKilled", "b": "StartError", "c": "Error", "d": "Completed"},
	})
	want := "failed: container a exited with code 137 (OOMKilled), container b exited with code 128 (StartError), " +
		"container c exited with code 1"
	if got != want {
		t.Errorf("got %s", got)
	}
}

func TestATroubleIsToldOnceForEachPod(t *testing.T) {
	var out strings.Builder
	troubles := newTroubles(&out, NewProgress(&out))
	for _, reason := range []string{"ContainerCreating", "ErrImagePull", "ImagePullBackOff", "ErrImagePull"} {
		for _, name := range []string{"a", "b"} {
			troubles.note(commands.PodState{Name: name, UID: name, Reason: reason, Message: "no such tag"})
		}
	}
	if want := "Warning: pod/a: ErrImagePull: no such tag\nWarning: pod/b: ErrImagePull: no such tag\n"; out.String() != want {
		t.Errorf("got %s", &out)
	}
}

func TestAnUnknownPodsContainersAreMarkedAsStale(t *testing.T) {
	var d description
	describePod(&d, &corev1.Pod{Status: corev1.PodStatus{Phase: corev1.PodUnknown}})
	if !strings.Contains(d.text.String(), "Containers (as last reported):") {
		t.Errorf("got %s", &d.text)
	}
}

func TestWritersTakeTurnsByLines(t *testing.T) {
	var out strings.Builder
	var turn sync.Mutex
	writers := []*lineWriter{{turn: &turn, out: &out}, {turn: &turn, out: &out}}
	for i, text := range []string{"a", "b\nc", "d\n"} {
		_, _ = writers[i%2].Write([]byte(text))
	}
	if err := writers[1].finish(); err != nil || out.String() != "b\nad\nc\n" {
		t.Errorf("got %q, %v", out.String(), err)
	}
	_, _ = writers[0].Write(make([]byte, 2*maxHeldBytes))
	if held := len(writers[0].held); held > 0 {
		t.Errorf("%d bytes of an endless line are held", held)
	}
}

func TestOnlyAFinalAnswerMeansThatAnImageIsLacking(t *testing.T) {
	for message, want := range map[string]bool{
		"GET https://r/v2/a/manifests/1: MANIFEST_UNKNOWN: manifest unknown; unknown tag=1":       true,
		"GET https://r/v2/a/manifests/1: UNAUTHORIZED: authentication required":                   true,
		"GET https://r/v2/a/manifests/1: unexpected status code 404 Not Found":                    true,
		"GET https://r/v2/a/manifests/1: unexpected status code 503 Service Unavailable":          false,
		"GET https://r/v2/a/manifests/1: TOOMANYREQUESTS: slow down":                              false,
		"Get https://r/v2/: net/http: TLS handshake timeout; the mirror m: NAME_UNKNOWN: unknown": false,
		"GET https://r/v2/a: NAME_UNKNOWN: unknown; the mirror m: dial tcp: connection refused":   false,
	} {
		if got := lacksImage("ErrImagePull", message); got != want {
			t.Errorf("%s: got %t", message, got)
		}
	}
}
