package sim

import (
	"slices"
	"time"

	"github.com/cellactor/cellactor/events"
	"github.com/cellactor/cellactor/internal/api/protocol"
)

// seniorAfter is how long a pod waits before it may pass one of a higher priority.
const seniorAfter = 5 * time.Minute

// A teamView is what the dispenser's witness knows of quotas, and of the pods' questions.
type teamView struct {
	quotas  map[string]protocol.QuotaSummary
	started time.Time
	// questions has the latest of each pod. The witness cannot see an offer until it is sent, which takes a question.
	questions map[events.Key]*question
}

type question struct {
	answered bool
	// waitsSince identifies the pod's wait, and hadOffer says that an earlier question of that wait got an offer.
	waitsSince int
	hadOffer   bool
	time       time.Time
}

func (w *witness) noteQuestion(pod events.Key) *question {
	last, next := w.questions[pod], &question{waitsSince: w.waitsSince[pod], time: w.now}
	next.hadOffer = last != nil && last.waitsSince == next.waitsSince && last.hadOffer
	w.questions[pod] = next
	return next
}

// requireTeamsKept checks an offer against the quotas, and against the pods that it passes over.
func (w *witness) requireTeamsKept(pod protocol.PodSummary, asked *question, offer protocol.Offer) {
	limits, heard := w.quotas[pod.Key.Namespace]
	named := slices.Contains(offer.Quotas, events.QuotaRef{Name: teamQuota, Since: limits.Since})
	w.require(!heard || limits.Deleted || named, "%s is offered %s without its quota", pod.Pod.UID, offer.Node)

	// An answer that comes at once may be a slot that was kept for the pod long ago.
	decidedNow := !asked.hadOffer && w.now.Sub(asked.time) > time.Second
	asked.hadOffer = true
	if !decidedNow || !slices.Contains(teams, pod.Key.Namespace) || w.sharesMachine() {
		return
	}
	for _, key := range w.oracle.pods.keys {
		if rival := w.pods[key]; key != pod.Key && w.couldHaveHad(rival, pod) {
			w.requireTurn(pod, rival)
		}
	}
}

// couldHaveHad reports whether a rival is alike, and surely waits in line.
func (w *witness) couldHaveHad(rival, pod protocol.PodSummary) bool {
	asked := w.questions[rival.Key]
	return rival.Wants > 0 && slices.Contains(teams, rival.Key.Namespace) && milliCPUOf(rival.Pod) == milliCPUOf(pod.Pod) &&
		asked != nil && !asked.answered && asked.waitsSince == w.waitsSince[rival.Key] && w.now.Sub(asked.time) > time.Second &&
		!w.dooms(rival) && !w.config.Pod.Cloud
}

func (w *witness) requireTurn(pod, rival protocol.PodSummary) {
	if rival.Key.Namespace == pod.Key.Namespace {
		ranked := w.heardAt[events.PriorityClassKey(urgentClass)] > 0 && w.now.Sub(w.started) < seniorAfter
		mine, theirs := pod.Pod.Spec.PriorityClassName, rival.Pod.Spec.PriorityClassName
		w.require(mine != theirs || pod.Order < rival.Order, "%s passes %s, which came first", pod.Pod.UID, rival.Pod.UID)
		w.require(!ranked || mine == urgentClass || theirs != urgentClass, "%s passes %s, which is urgent", pod.Pod.UID, rival.Pod.UID)
		return
	}
	// Any other pod of the rival's team that waits may have an offer, or a cell on its way.
	held, rivalsAtMost := 0, 0
	for key, other := range w.pods {
		switch {
		case key.Namespace == pod.Key.Namespace && other.Claim.Node != "":
			held++
		case key.Namespace == rival.Key.Namespace && key != rival.Key && (other.Claim.Node != "" || other.Wants > 0):
			rivalsAtMost++
		}
	}
	limits, heard := w.quotas[rival.Key.Namespace]
	limited := heard && !limits.Deleted && (len(limits.Shares) > 0 || rivalsAtMost > 0)
	w.require(limited || held <= rivalsAtMost, "%s passes %s, whose namespace holds fewer slots", pod.Pod.UID, rival.Pod.UID)
}
