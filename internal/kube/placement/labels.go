package placement

import (
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/cellactor/cellactor/events"
)

// The labels that cellactor adds to Kubernetes' well-known ones.
const (
	LabelProvider   = "cellactor/provider"
	LabelLaunchType = "cellactor/launch-type"
)

var wellKnown = []string{
	corev1.LabelHostname, corev1.LabelOSStable, corev1.LabelArchStable, LabelProvider, LabelLaunchType,
}

// IsOurs reports whether a label is one that only the controller may set. A
// host's type, zone and region are for its owner to say.
func IsOurs(label string) bool { return slices.Contains(wellKnown, label) }

// Labels gives a machine's well-known labels over some others. It leaves out what
// is not known yet.
func Labels(machine events.Machine, architecture string, others ...map[string]string) map[string]string {
	labels := map[string]string{}
	for _, set := range others {
		maps.Copy(labels, set)
	}
	set := func(key, value string) {
		if value != "" {
			labels[key] = value
		}
	}
	_, region, _ := strings.Cut(machine.Account, "/")
	set(corev1.LabelHostname, machine.ID)
	set(corev1.LabelOSStable, "linux")
	set(corev1.LabelArchStable, architecture)
	set(corev1.LabelInstanceTypeStable, machine.InstanceType)
	set(corev1.LabelTopologyRegion, region)
	set(corev1.LabelTopologyZone, machine.Zone)
	set(LabelProvider, machine.Provider)
	if machine.Zone != "" {
		set(LabelLaunchType, machine.Market.Name())
	}
	return labels
}
