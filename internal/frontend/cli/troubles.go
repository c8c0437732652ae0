package cli

import (
	"errors"
	"io"
	"regexp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/cellactor/cellactor/commands"
	"github.com/cellactor/cellactor/internal/api/protocol"
	"github.com/cellactor/cellactor/internal/kube/kubelet"
	"github.com/cellactor/cellactor/internal/kube/podspec"
)

// troubles warns of what holds pods up, once for each pod and cause. A script
// has no progress line, and must not hang without a word.
type troubles struct {
	out      io.Writer
	progress *Progress
	warned   map[trouble]bool
}

type trouble struct{ uid, cause string }

var troubleWords = []string{"Err", "Invalid", "BackOff", "Fail", "Quarantined", "WaitingForInput", protocol.ReasonNamespaceQuota}

func newTroubles(out io.Writer, progress *Progress) troubles {
	return troubles{out: out, progress: progress, warned: map[trouble]bool{}}
}

func (t troubles) note(state commands.PodState) {
	now := trouble{uid: state.UID, cause: state.Reason}
	if now.cause == "ImagePullBackOff" {
		now.cause = "ErrImagePull" // The two take turns.
	}
	if t.warned[now] || !slices.ContainsFunc(troubleWords, func(word string) bool { return strings.Contains(now.cause, word) }) {
		return
	}
	t.warned[now] = true
	t.progress.Clear()
	warn(t.out, "%s", joinDetails("pod/"+state.Name, state.Reason, state.Message))
}

func warnIfEndless(w io.Writer, pod *corev1.Pod) {
	if pod.Spec.RestartPolicy == corev1.RestartPolicyAlways && !podspec.IsFinal(pod.Status.Phase) && pod.DeletionTimestamp == nil {
		warn(w, "pod/%s has restartPolicy Always, so it never finishes by itself; a job needs Never or OnFailure", pod.Name)
	}
}

var errNoImage = errors.New("the image cannot be had")

// A status has a registry's answer only as text. With mirrors it has several, and one that may pass is reason to wait.
var (
	finalAnswer   = regexp.MustCompile(`\b(MANIFEST_UNKNOWN|NAME_UNKNOWN|NAME_INVALID|NOT_FOUND|UNAUTHORIZED|DENIED)\b|status code 40[134]\b`)
	passingAnswer = regexp.MustCompile(`\b(TOOMANYREQUESTS|UNAVAILABLE|EOF)\b|status code (408|429|5\d\d)\b|(dial|read) tcp|i/o timeout`)
)

// lacksImage reports whether a container waits for an image that no further try will bring.
func lacksImage(reason, message string) bool {
	switch reason {
	case kubelet.InvalidImageName, kubelet.ErrImageNeverPull:
		return true
	case kubelet.ErrImagePull, kubelet.ImagePullBackOff:
		origin, _, _ := strings.Cut(message, "; ") // The mirrors' answers come after it.
		return finalAnswer.MatchString(origin) && !passingAnswer.MatchString(message)
	}
	return false
}
