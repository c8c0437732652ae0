//go:build e2e && linux

package e2e

import (
	"crypto/sha256"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"unicode/utf8"

	corev1 "k8s.io/api/core/v1"

	"github.com/cellactor/cellactor/internal/dev/testbed"
)

const podCases = "testdata/podcases"

// needsRoot matches a manifest that needs a cgroup, or a second user ID.
var needsRoot = regexp.MustCompile(`limits:|REGISTRY/app:|runAsUser:`)

func podCaseNames() (names []string) {
	for _, path := range glob(podCases, "*.yaml") {
		names = append(names, strings.TrimSuffix(filepath.Base(path), ".yaml"))
	}
	return names
}

func TestPodCases(t *testing.T) {
	for _, name := range podCaseNames() {
		t.Run(name, func(t *testing.T) {
			onSite(t, func(s *site) {
				s.up()
				if refused := s.runPodCase(s, s.pipe, name); refused {
					equal(s, "commits after a refusal", len(s.log()), 0)
				}
			})
		})
	}
}

func (s *site) runPodCase(t testing.TB, run ctl, name string) (refused bool) {
	read := func(extension string) string {
		text, err := os.ReadFile(filepath.Join(podCases, name+extension))
		testbed.Must(t, err)
		return string(text)
	}
	manifest, want := strings.ReplaceAll(read(".yaml"), "REGISTRY", s.registry.Host), decode[observation](t, read(".json"))
	if !want.Refused && needsRoot.MatchString(read(".yaml")) {
		testbed.NeedRoot(t)
	}
	if got := encode(t, observe(t, run, name, manifest)); got != encode(t, want) {
		t.Errorf("got %s\nbut a kubelet gives %s", got, encode(t, want))
	}
	return want.Refused
}

// A ctl runs a command that takes kubectl's arguments.
type ctl func(stdin string, args ...string) result

// An observation is what a case's JSON file holds.
type observation struct {
	Refused    bool                         `json:"refused,omitempty"`
	NamesCause bool                         `json:"namesCause,omitempty"`
	Phase      corev1.PodPhase              `json:"phase,omitempty"`
	Reason     string                       `json:"reason,omitempty"`
	Containers map[string]observedContainer `json:"containers,omitempty"`
}

type observedContainer struct {
	State        string  `json:"state"`
	Reason       string  `json:"reason,omitempty"`
	RestartCount *int32  `json:"restartCount,omitempty"`
	ExitCode     *int32  `json:"exitCode,omitempty"`
	Message      string  `json:"message,omitempty"`
	Logs         *string `json:"logs,omitempty"`
}

func observe(t testing.TB, run ctl, name, manifest string) observation {
	t.Helper()
	applied := run(manifest, "apply", "-f", "-")
	if cause := mark(manifest, "refused"); cause != "" {
		return observation{Refused: applied.code != 0, NamesCause: strings.Contains(applied.stderr, cause)}
	}
	applied.ok()
	defer func() { run("", "delete", "pod", name, "--wait=false").ok() }()

	var status corev1.PodStatus
	until(t, func() error {
		status = decode[corev1.Pod](t, run("", "get", "pod", name, "-o", "json").ok()).Status
		if !finished(status) && !waitsFor(status, mark(manifest, "waiting")) {
			return fmt.Errorf("the status is %s", encode(t, status))
		}
		return nil
	})
	seen := observation{Phase: status.Phase, Reason: status.Reason, Containers: map[string]observedContainer{}}
	for _, c := range containersOf(status) {
		container := observeContainer(run, name, c)
		if finished(status) {
			container.RestartCount = &c.RestartCount
		}
		seen.Containers[c.Name] = container
	}
	return seen
}

func observeContainer(run ctl, pod string, c corev1.ContainerStatus) observedContainer {
	ended := c.State.Terminated
	switch {
	case c.State.Waiting != nil:
		return observedContainer{State: "waiting", Reason: c.State.Waiting.Reason}
	case ended == nil:
		return observedContainer{State: "running"}
	}
	seen := observedContainer{State: "terminated", Reason: ended.Reason, ExitCode: &ended.ExitCode}
	// The message of a StartError is each runtime's own wording.
	if ended.Reason != "StartError" {
		logs := run("", "logs", pod, "-c", c.Name).ok()
		if utf8.RuneCountInString(logs) >= 2000 {
			logs = fmt.Sprintf("sha256:%x", sha256.Sum256([]byte(logs)))
		}
		seen.Message, seen.Logs = ended.Message, &logs
	}
	return seen
}

// mark gives the text of a line "# KIND: TEXT".
func mark(manifest, kind string) string {
	for line := range strings.Lines(manifest) {
		if text, ok := strings.CutPrefix(line, "# "+kind+": "); ok {
			return strings.TrimSpace(text)
		}
	}
	return ""
}

func containersOf(status corev1.PodStatus) []corev1.ContainerStatus {
	return slices.Concat(status.InitContainerStatuses, status.ContainerStatuses)
}

func finished(status corev1.PodStatus) bool {
	return (status.Phase == corev1.PodSucceeded || status.Phase == corev1.PodFailed) &&
		!slices.ContainsFunc(containersOf(status), func(c corev1.ContainerStatus) bool { return c.State.Running != nil })
}

func waitsFor(status corev1.PodStatus, reason string) bool {
	return reason != "" && slices.ContainsFunc(containersOf(status), func(c corev1.ContainerStatus) bool {
		return c.State.Waiting != nil && c.State.Waiting.Reason == reason
	})
}
