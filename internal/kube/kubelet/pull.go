package kubelet

import (
	"fmt"
	"strconv"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
)

const (
	// firstPullReport spares a quick pull any report, each of which is a commit.
	firstPullReport = 2 * time.Second
	lastPullReport  = 30 * time.Second
)

// PullMessage counts single bytes, so that any progress changes it. A total of 0 is not known yet.
func PullMessage(image string, downloaded, unpacked, total int64) string {
	message := fmt.Sprintf("%s %q", PullingImage, image)
	if total <= 0 {
		return message
	}
	verb, done := "downloaded", downloaded
	if downloaded == total {
		verb, done = "unpacked", unpacked
	}
	return fmt.Sprintf("%s: %d%% %s (%s of %s bytes)", message, int(100*float64(done)/float64(total)), verb, grouped(done), grouped(total))
}

func grouped(count int64) string {
	if count < 1000 {
		return strconv.FormatInt(count, 10)
	}
	return fmt.Sprintf("%s,%03d", grouped(count/1000), count%1000)
}

// IsPulling reports whether a container's status shows a pull, or the filling of a volume.
// Progress of either holds off the start deadline.
func IsPulling(c corev1.ContainerStatus) bool {
	return IsFilling(c) || c.State.Waiting != nil && strings.HasPrefix(c.State.Waiting.Message, PullingImage)
}

// PullReportDelay is the time until a pull's next report, after so many. Several fit into the pod's start deadline, if it has one.
func PullReportDelay(reports int, startDeadline time.Duration) time.Duration {
	delay := min(firstPullReport<<min(reports, 8), lastPullReport)
	if startDeadline > 0 {
		return min(delay, startDeadline/4)
	}
	return delay
}

// FillingVolumes is why a pod's first container waits while the pod's inputs are fetched.
const FillingVolumes = "FillingVolumes"

// InputUnavailable is the reason of a pod that failed because one of its volumes could not be filled.
const InputUnavailable = "InputUnavailable"

// IsFilling reports whether a container's status shows the filling of a volume.
func IsFilling(c corev1.ContainerStatus) bool {
	return c.State.Waiting != nil && c.State.Waiting.Reason == FillingVolumes
}

// FillMessage counts single bytes and files, so that any progress changes it.
func FillMessage(volume string, bytes, allBytes, entries, allEntries int64) string {
	return fmt.Sprintf("Filling volume %q: %s of %s bytes, %s of %s files",
		volume, grouped(bytes), grouped(allBytes), grouped(entries), grouped(allEntries))
}
