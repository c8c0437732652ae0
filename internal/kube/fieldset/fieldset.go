// Package fieldset picks objects by the fields that Kubernetes lets a selector name.
package fieldset

import (
	"maps"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"

	"github.com/cellactor/cellactor/commands"
)

// Of gives those of an object.
func Of(object metav1.Object) fields.Set {
	set := fields.Set{"metadata.name": object.GetName(), "metadata.namespace": object.GetNamespace()}
	switch o := object.(type) {
	case *corev1.Pod:
		maps.Copy(set, fields.Set{
			"spec.nodeName":            o.Spec.NodeName,
			"spec.restartPolicy":       string(o.Spec.RestartPolicy),
			"spec.schedulerName":       o.Spec.SchedulerName,
			"spec.serviceAccountName":  o.Spec.ServiceAccountName,
			"spec.hostNetwork":         strconv.FormatBool(o.Spec.HostNetwork),
			"status.phase":             string(o.Status.Phase),
			"status.podIP":             o.Status.PodIP,
			"status.podIPs":            o.Status.PodIP, // A cell has one address.
			"status.nominatedNodeName": o.Status.NominatedNodeName,
		})
	case *corev1.Node:
		return fields.Set{"metadata.name": o.Name, "spec.unschedulable": strconv.FormatBool(o.Spec.Unschedulable)}
	case *corev1.Secret:
		set["type"] = string(o.Type)
	}
	return set
}

// Parse refuses a selector with a field that objects like the example do not have.
func Parse(text string, example metav1.Object) (fields.Selector, error) {
	selector, err := fields.ParseSelector(text)
	if err != nil {
		return nil, commands.RefuseField("fieldSelector", "%v", err)
	}
	known := Of(example)
	for _, requirement := range selector.Requirements() {
		if !known.Has(requirement.Field) {
			names := strings.Join(slices.Sorted(maps.Keys(known)), ", ")
			return nil, commands.RefuseField("fieldSelector", "%q is not one of %s", requirement.Field, names)
		}
	}
	return selector, nil
}
