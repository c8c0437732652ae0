package protocol

import (
	"strconv"
	"strings"

	"github.com/cellactor/cellactor/events"
	"github.com/cellactor/cellactor/internal/kube/placement"
)

// MaxSlots is the most workloads that one host can have at a time.
const MaxSlots = 256

const daemonPrefix = "daemon/"

// WorkloadSlot is the slot of a cell that runs its one pod, and a host's first.
const WorkloadSlot = "workload"

// WorkloadSlots names the workload slots of a node that has count of them. It gives at least one.
func WorkloadSlots(count int) []string {
	names := []string{WorkloadSlot}
	for i := 2; i <= count; i++ {
		names = append(names, WorkloadSlot+"-"+strconv.Itoa(i))
	}
	return names
}

// DaemonSlot is each node's slot for the pod of a DaemonSet. It goes by the set's
// name, so that not even a set that is made again can have two pods there.
func DaemonSlot(set events.Key) string { return daemonPrefix + set.Namespace + "/" + set.Name }

// IsDaemonSlot reports whether a slot is for a DaemonSet's pod.
func IsDaemonSlot(slot string) bool { return strings.HasPrefix(slot, daemonPrefix) }

// A Slot runs one pod at a time.
type Slot struct {
	Name string
	// Epoch only rises.
	Epoch uint64
	// Holder is set from the grant until the slot is cleared.
	Holder         *events.Claim
	Footprint      placement.Footprint
	TimeoutSeconds *int64
	Released       bool
	// WrittenOff is set while a host may still run what its holder has given up.
	WrittenOff *events.SlotWrittenOff
}
