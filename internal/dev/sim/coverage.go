package sim

import (
	"fmt"
	"slices"
	"strings"

	"github.com/cellactor/cellactor/events"
	"github.com/cellactor/cellactor/internal/api/protocol"
	"github.com/cellactor/cellactor/internal/engine/reactor"
)

// Coverage counts how often each fault struck and each branch was taken.
type Coverage map[string]int

func (c Coverage) add(name string) { c[name]++ }

// Faults names every fault.
func Faults() []string {
	var names []string
	for _, hazard := range slices.Concat(hazards, powerHazards) {
		if hazard.fault != crashBefore && hazard.fault != crashAfter {
			names = append(names, string(hazard.fault))
		}
	}
	for _, i := range slices.Concat(incidents, powerIncidents) {
		names = append(names, string(i.fault))
	}
	for _, point := range slices.Concat(crashPoints, powerPoints, []string{sessionPoint}) {
		names = append(names, string(crashBefore)+" "+point, string(crashAfter)+" "+point)
	}
	return names
}

// A branch is a rare turn of the product. Each is seen from outside, in a commit,
// an answer or a log line, so the product has no counters for it.
type branch string

// The branches that the simulated edges see for themselves.
const (
	conflictWithSelf  branch = "an append conflicts with its own first try"
	conflictWithOther branch = "an append conflicts with another's"
	appendOfTheDead   branch = "an append lands after its controller died"
	futureRelease     branch = "a release comes from a future epoch"
	launchRepeated    branch = "a launch is repeated, and buys nothing"
	repeatAnswered    branch = "a repeated command is answered"
	slotFenced        branch = "a release raises the epoch of a free slot"
	manyOrphans       branch = "many orphans wait for their turn"
	overlap           branch = "a pod runs beside its written-off copy"
	forgotten         branch = "an entity that has left memory is loaded"
	tombstonePurged   branch = "a tombstone is purged"
	staleStatus       branch = "a status is written to a pod that has changed"
	answerBehind      branch = "a query's answer is older than the log"
	shownNotFound     branch = "a cluster's pod is Failed as NotFound"
	orphanedMirror    branch = "a mirror is deleted whose pod is gone"
	nameTaken         branch = "a cluster's pod waits for its name"
	guestLost         branch = "a pod's guest is lost"
	saveCutShort      branch = "a node loses a pod that is saving its files"
)

// rareEvents are in the words of the transcript.
var rareEvents = []string{
	"PodWaiting MaxCells", "PodWaiting LaunchFailing", "PodWaiting WaitingForCell", "PodUpdated", "PodExpired",
	"CheckFailed", "TrafficBlocked", "NothingChanged",
	"ContactLost NodeSilent", "ContactLost AgentUnwell", "ContactLost EvictionsPaused", "ContactRestored",
	"AttemptEnded ClaimRefused", "AttemptEnded CellFault", "AttemptEnded CellLost",
	"AttemptEnded DispatchFailed retry", "AttemptEnded StartDeadlineExceeded retry", "DispatchFailed retry",
	"PodFinished OutcomeUnknown", "PodFinished NotFound", "PodFinished DispatchFailed",
	"PodFinished StartDeadlineExceeded", "PodFinished Deleted",
	"NodeEnding Surplus", "NodeEnding Unfit", "NodeEnding BootTimeout", "NodeEnding Silent",
	"NodeEnding MachineGone", "NodeEnding Orphaned",
	"PodWaiting MaxCostPerHour", "PodWaiting QuotaExceeded", "AttemptEnded SpotInterrupted",
	"PodFinished SpotInterrupted", "NodeEnding SpotReclaimed",
	"LaunchHalted", "LaunchDelayed", "LaunchClosed NoCapacity", "LaunchClosed Unrecorded", "LaunchClosed Overdue", "ValuesErased",
	"SlotWrittenOff", "HostRemoved", "NodeEnding Deleted", "EvictionRequested", "AttemptEnded Evicted", "PodFinished Evicted",
	"PodWaiting Unschedulable", "PodWaiting MachineFull", "DaemonSetDeleted",
	"PodWaiting NamespaceQuota", "ShareGranted", "ShareReturned", "QuotaDeleted",
	"SetDeletionFinished", "DownFinished", "UserAdded", "UserRemoved", "Archived", "Resumed",
	"AttemptEnded Restored", "LaunchClosed Restored", "NodeAccounted", "NodeSetAside", "StrayScrubbed",
	"PodWaiting WaitingForInput", "PodFinished InputUnavailable", "PodFinished ArtifactsNotSaved",
	"ArtifactSaved", "ArtifactMissing", "CachePublished", "CacheNotSaved", "KeepEnded", "FilesRemoved", "LeaseLapsed",
	"JobJudged CompletionsReached", "JobJudged SuccessPolicy", "JobJudged BackoffLimitExceeded", "JobJudged DeadlineExceeded",
	"JobJudged PodFailurePolicy", "JobJudged FailedIndexes", "JobJudged MaxFailedIndexesExceeded", "JobJudged EarlierJobFailed",
	"JobJudged ControllerDown", "JobJudged Restored", "JobUnblocked", "JobInputsChosen", "JobResumed", "JobRetried", "JobDeleted",
	"TriesStopped", "TryTerminating", "TryRestarted", "TryEnded Ignored retry", "TryEnded Stopped", "Forestalled",
	"RunHeld", "RunsSkipped Missed", "RunsSkipped Forbidden", "RunsSkipped TooLate", "RunsSkipped Suspended", "RunsSkipped Restored",
	"CronJobDeleted", "NamespaceDeleted", "PodFinished AboveCeiling", "AttemptEnded IsolationChanged",
	"NodeStopping", "NodeStopped", "NodeStarting", "NodeStartDelayed", "NodeStarted", "NodeShuttingDown",
	"NodeEnding StopFailed", "NodeEnding StartFailed", "ContactLost CellStopped",
	"SessionClosed", "SessionClosed PodEnded", "SessionClosed PodMoved", "CommandDenied",
}

// rareRefusals are a message's type, and how its refusal ends.
var rareRefusals = [][2]string{
	{"ClaimSlot", "is taken"}, {"ClaimSlot", "is not ready"}, {"ClaimSlot", "is ending"}, {"ClaimSlot", "is at another epoch"},
	{"Report", "does not know the attempt yet"}, {"CreatePod", "try again when it is gone"},
	{"Start", "has been scrubbed"}, {"Start", "has been stopped"},
	{"EndNode", "as Surplus now"}, {"EndNode", "as Silent now"},
	{"ApplyValues", "on its way; try again"}, {"Join", "has been ended"}, {"Disown", "is open"}, {"Condemn", "accounts for the machine"},
	{"ClaimSlot", "is cordoned"}, {"ClaimSlot", "has yet to be scrubbed"}, {"WriteOff", "is not a silent host"},
	{"ClaimSlot", "can run microVMs"}, {"ClaimSlot", "enforces network rules"},
	{"ClaimSlot", "is being stopped or started"}, {"StopCell", "cannot be stopped now"},
	{"CreateDaemonPod", "already exists"}, {"UseToken", "makes another"}, {"AddUser", "has that key"},
}

func refusalName(refusal [2]string) string { return refusal[0] + " refused: … " + refusal[1] }

// Branches names every rare branch.
func Branches() []string {
	var names []string
	for _, b := range []branch{
		conflictWithSelf, conflictWithOther, appendOfTheDead, futureRelease, launchRepeated,
		repeatAnswered, slotFenced, manyOrphans, overlap, tombstonePurged, forgotten,
		staleStatus, answerBehind, shownNotFound, orphanedMirror, nameTaken, saveCutShort, guestLost,
	} {
		names = append(names, string(b))
	}
	for _, refusal := range rareRefusals {
		names = append(names, refusalName(refusal))
	}
	return slices.Concat(names, rareEvents)
}

func (w *world) reach(b branch) { w.reached.add(string(b)) }

func (w *world) sawCommit(commit events.Commit) {
	for _, event := range commit.Events {
		w.reached.add(gist(event))
		w.requireWithinMachine(event)
		if _, cleared := event.(events.SlotCleared); cleared && len(commit.Events) == 1 {
			w.reach(slotFenced)
		}
	}
}

func (w *world) sawAnswer(message reactor.Message, err error) {
	if _, isBeat := message.(protocol.Heartbeat); err == nil || isBeat {
		return
	}
	for _, refusal := range rareRefusals {
		if strings.HasSuffix(err.Error(), refusal[1]) && fmt.Sprintf("%T", message) == "protocol."+refusal[0] {
			w.reached.add(refusalName(refusal))
		}
	}
}

func (w *world) sawLogLine(line string) {
	if strings.HasPrefix(line, "many machines look orphaned") {
		w.reach(manyOrphans)
	}
}
