package ledger

import "github.com/cellactor/cellactor/events"

// LabelledKinds are those whose events carry all of an object's labels.
var LabelledKinds = []events.Kind{
	events.KindPod, events.KindJob, events.KindCronJob, events.KindDaemonSet, events.KindSecret, events.KindConfigMap,
	events.KindResourceQuota, events.KindPriorityClass, events.KindNamespace,
}

// LabelsOf gives the labels of an event that creates or changes an object.
func LabelsOf(event events.Event) (set map[string]string, applied bool) {
	switch e := event.(type) {
	case events.PodCreated:
		return labelsOf(e.Pod)
	case events.PodUpdated:
		return labelsOf(e.Pod)
	case events.JobApplied:
		return labelsOf(e.Job)
	case events.CronJobApplied:
		return labelsOf(e.CronJob)
	case events.DaemonSetApplied:
		return labelsOf(e.DaemonSet)
	case events.QuotaApplied:
		return labelsOf(e.Quota)
	case events.PriorityClassApplied:
		return labelsOf(e.Class)
	case events.NamespaceApplied:
		return labelsOf(e.Namespace)
	case events.ValuesApplied:
		return e.Labels, true
	}
	return nil, false
}

// labelsOf allows for a file whose event lacks its manifest.
func labelsOf[T any, P interface {
	*T
	GetLabels() map[string]string
}](object P) (map[string]string, bool) {
	if object == nil {
		return nil, false
	}
	return object.GetLabels(), true
}

// Ends reports whether an event ends an object's life.
func Ends(event events.Event) bool {
	switch event.(type) {
	case events.PodDeleted, events.PodExpired, events.NodeTerminated, events.JobDeleted, events.CronJobDeleted, events.DaemonSetDeleted,
		events.ValuesDeleted, events.QuotaDeleted, events.PriorityClassDeleted, events.NamespaceDeleted:
		return true
	}
	return false
}
