package events

import "slices"

// A Kind is a type of entity.
type Kind string

// The kinds of entity.
const (
	KindPod       Kind = "pod"
	KindNode      Kind = "node"
	KindLaunch    Kind = "launch"
	KindSecret    Kind = "secret"
	KindConfigMap Kind = "configmap"
	KindDaemonSet Kind = "daemonset"
	KindToken     Kind = "token"
	KindCluster   Kind = "cluster"
	KindRoster    Kind = "roster"
	KindDeletion  Kind = "deletion"
	KindUpload    Kind = "upload"
	KindCache     Kind = "cache"
	KindImage     Kind = "image"
)

// A format is what the log needs to know of a kind.
type format struct {
	kind       Kind
	namespaced bool
	events     []Event
	// manifest is the kind as manifests spell it, if users can apply it.
	manifest string
}

var formats = []format{
	{kind: KindPod, namespaced: true, events: slices.Concat(podEvents, podFileEvents, podJobEvents), manifest: "Pod"},
	{kind: KindNode, events: nodeEvents},
	{kind: KindLaunch, events: launchEvents},
	{kind: KindDaemonSet, namespaced: true, events: daemonSetEvents, manifest: "DaemonSet"},
	{kind: KindJob, namespaced: true, events: jobEvents, manifest: "Job"},
	{kind: KindCronJob, namespaced: true, events: cronJobEvents, manifest: "CronJob"},
	{kind: KindResourceQuota, namespaced: true, events: quotaEvents, manifest: "ResourceQuota"},
	{kind: KindPriorityClass, events: priorityClassEvents, manifest: "PriorityClass"},
	{kind: KindNamespace, events: namespaceEvents, manifest: "Namespace"},
	{kind: KindToken, events: tokenEvents},
	{kind: KindCluster, events: clusterEvents},
	{kind: KindRoster, events: rosterEvents},
	{kind: KindDenial, events: denialEvents},
	{kind: KindDeletion, events: deletionEvents},
	{kind: KindUpload, namespaced: true, events: fileSetEvents},
	{kind: KindCache, namespaced: true}, // Its events are listed with an upload's.
	{kind: KindImage, events: imageEvents},
	{kind: KindSecret, namespaced: true, events: valuesEvents, manifest: "Secret"},
	{kind: KindConfigMap, namespaced: true, manifest: "ConfigMap"}, // It has a Secret's events.
}

// Kinds lists every kind of entity.
func Kinds() (kinds []Kind) {
	for _, f := range formats {
		kinds = append(kinds, f.kind)
	}
	return kinds
}

// ManifestKinds lists the kinds that users can apply, as manifests spell them.
func ManifestKinds() (kinds []string) {
	for _, f := range formats {
		if f.manifest != "" {
			kinds = append(kinds, f.manifest)
		}
	}
	return kinds
}

// Namespaced reports whether the kind's keys have a Namespace.
func (k Kind) Namespaced() bool {
	return slices.ContainsFunc(formats, func(f format) bool { return f.kind == k && f.namespaced })
}

// All returns a zero value of every type of event that can be stored.
func All() []Event {
	all := []Event{NothingChanged{}, Archived{}}
	for _, f := range formats {
		all = append(all, f.events...)
	}
	return all
}
