package cli

import (
	"os/exec"
	"strings"
	"testing"

	"github.com/spf13/cobra"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/cellactor/cellactor/client"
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
	check(newRoot(&Globals{}, "test", nil))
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
	err := copyOutput(func(yield func(client.Output, error) bool) { yield(client.Output{Cut: 12, Data: []byte("tail")}, nil) }, &stdout, &stdout, &notes)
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
