package kubelet

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/cellactor/cellactor/events"
	"github.com/cellactor/cellactor/internal/api/workload"
	"github.com/cellactor/cellactor/internal/kube/podspec"
)

// Facts are all that a pod's variables and volumes can refer to.
type Facts struct {
	Pod                 *corev1.Pod
	Node, HostIP, PodIP string
	// Capacity is the machine's, and stands in for a limit that is not set.
	Capacity corev1.ResourceList
	Values   map[events.Key]workload.Values
}

// An object is a Secret or a ConfigMap, as one reference to it sees it.
type object struct {
	workload.Values
	key      events.Key
	optional bool
}

func (f Facts) secret(name string, optional *bool) object {
	return f.object(events.SecretKey(f.Pod.Namespace, name), optional)
}

func (f Facts) configMap(name string, optional *bool) object {
	return f.object(events.ConfigMapKey(f.Pod.Namespace, name), optional)
}

func (f Facts) object(key events.Key, optional *bool) object {
	return object{Values: f.Values[key], key: key, optional: podspec.IsTrue(optional)}
}

// check fails if the object is needed and missing, or if it exists and cannot be had.
func (o object) check() error {
	if o.Problem != "" {
		return errors.New(o.Problem)
	}
	if o.Found || o.optional {
		return nil
	}
	return fmt.Errorf("%s %q not found", o.key.Kind, o.key.Name)
}

// lacks gives the error for a key that the object does not have, or nil if the key is optional.
func (o object) lacks(key string) error {
	if !o.Found || o.optional {
		return o.check()
	}
	kind := "ConfigMap"
	if o.key.Kind == events.KindSecret {
		kind = "Secret"
	}
	return fmt.Errorf("couldn't find key %s in %s %s/%s", key, kind, o.key.Namespace, o.key.Name)
}

// downward gives the value of whichever reference is set. own is the container
// that a resource belongs to unless the reference names another.
func (f Facts) downward(field *corev1.ObjectFieldSelector, resource *corev1.ResourceFieldSelector, own string) (string, error) {
	if field != nil {
		return f.field(field.FieldPath)
	}
	name := cmp.Or(resource.ContainerName, own)
	for _, c := range podspec.Containers(f.Pod) {
		if c.Name == name {
			return f.resource(c, resource), nil
		}
	}
	return "", fmt.Errorf("container %s not found", name)
}

func (f Facts) field(path string) (string, error) {
	name, key, subscripted := podspec.Subscript(path)
	switch name {
	case "metadata.name":
		return f.Pod.Name, nil
	case "metadata.namespace":
		return f.Pod.Namespace, nil
	case "metadata.uid":
		return string(f.Pod.UID), nil
	case "metadata.labels":
		return entries(f.Pod.Labels, key, subscripted), nil
	case "metadata.annotations":
		return entries(f.Pod.Annotations, key, subscripted), nil
	case "spec.nodeName":
		return f.Node, nil
	case "spec.serviceAccountName":
		return cmp.Or(f.Pod.Spec.ServiceAccountName, "default"), nil
	case "status.hostIP", "status.hostIPs":
		return f.HostIP, nil
	case "status.podIP", "status.podIPs":
		return f.PodIP, nil
	}
	return "", fmt.Errorf("unsupported fieldPath: %s", path)
}

// entries gives one value, or a line for each.
func entries(all map[string]string, key string, justOne bool) string {
	if justOne {
		return all[key]
	}
	var lines []string
	for _, key := range slices.Sorted(maps.Keys(all)) {
		lines = append(lines, fmt.Sprintf("%s=%q", key, all[key]))
	}
	return strings.Join(lines, "\n")
}

// resource rounds up to a whole number of divisors.
func (f Facts) resource(c corev1.Container, ref *corev1.ResourceFieldSelector) string {
	list, text, _ := strings.Cut(ref.Resource, ".")
	name := corev1.ResourceName(text)
	quantity := c.Resources.Requests[name]
	if list == "limits" {
		if quantity = c.Resources.Limits[name]; quantity.IsZero() {
			quantity = f.Capacity[name]
		}
	}
	amount, divisor := quantity.Value(), cmp.Or(ref.Divisor.Value(), 1)
	if name == corev1.ResourceCPU {
		amount, divisor = quantity.MilliValue(), cmp.Or(ref.Divisor.MilliValue(), 1000)
	}
	return strconv.FormatInt((amount+divisor-1)/divisor, 10)
}
