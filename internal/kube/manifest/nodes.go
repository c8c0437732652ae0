package manifest

import (
	"maps"
	"net/netip"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metavalidation "k8s.io/apimachinery/pkg/apis/meta/v1/validation"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/cellactor/cellactor/commands"
	"github.com/cellactor/cellactor/internal/kube/placement"
	"github.com/cellactor/cellactor/internal/kube/podspec"
)

// Host checks the declaration of a host, and gives its name. The path is nil for a command's body.
func Host(host commands.Host, path *field.Path) (name string, err error) {
	var v validator
	address, addressErr := netip.ParseAddr(host.Address)
	name = host.Name
	switch {
	case host.Address != "" && (addressErr != nil || address.Zone() != "" || address.Unmap().String() != host.Address):
		v.add(field.Invalid(path.Child("address"), host.Address, "must be an IP address in its shortest form; a DNS name goes in name"))
	case name == "" && host.Address == "":
		v.add(field.Required(path.Child("name"), "a host needs a name, an address or both"))
	case name == "":
		name = "ip-" + strings.Trim(strings.NewReplacer(".", "-", ":", "-").Replace(host.Address), "-")
	}
	v.format(path.Child("name"), name, validation.IsDNS1123Subdomain)
	if len(name) > validation.LabelValueMaxLength {
		v.add(field.TooLong(path.Child("name"), name, validation.LabelValueMaxLength))
	}
	v.labelsAndTaints(path, host.Labels, host.Taints)
	v.capacity(path.Child("capacity"), host.Capacity)
	return name, refuseAll(v.errs)
}

// LabelsAndTaints checks the labels and taints that users give to nodes.
func LabelsAndTaints(path *field.Path, labels map[string]string, taints []corev1.Taint) error {
	var v validator
	v.labelsAndTaints(path, labels, taints)
	return refuseAll(v.errs)
}

// Capacity checks what a host is said to have.
func Capacity(path *field.Path, capacity corev1.ResourceList) error {
	var v validator
	v.capacity(path, capacity)
	return refuseAll(v.errs)
}

// Taints checks a list of taints. A taint that is to be removed needs no effect.
func Taints(path *field.Path, taints []corev1.Taint, toRemove bool) error {
	var v validator
	v.taints(path, taints, toRemove)
	return refuseAll(v.errs)
}

func (v *validator) labelsAndTaints(path *field.Path, labels map[string]string, taints []corev1.Taint) {
	v.add(sorted(metavalidation.ValidateLabels(labels, path.Child("labels")))...)
	for _, key := range slices.Sorted(maps.Keys(labels)) {
		if placement.IsOurs(key) {
			v.add(field.Forbidden(path.Child("labels").Key(key), "the controller sets it"))
		}
	}
	v.taints(path.Child("taints"), taints, false)
}

func (v *validator) taints(path *field.Path, taints []corev1.Taint, toRemove bool) {
	for i, taint := range taints {
		path := path.Index(i)
		v.add(metavalidation.ValidateLabelName(taint.Key, path.Child("key"))...)
		v.format(path.Child("value"), taint.Value, validation.IsValidLabelValue)
		if taint.Effect != "" || !toRemove {
			v.add(oneOf(path.Child("effect"), taint.Effect, corev1.TaintEffectNoSchedule,
				corev1.TaintEffectPreferNoSchedule, corev1.TaintEffectNoExecute)...)
		}
		if taint.TimeAdded != nil {
			v.add(field.Forbidden(path.Child("timeAdded"), "the controller sets it"))
		}
		if slices.ContainsFunc(taints[:i], func(earlier corev1.Taint) bool { return earlier.MatchTaint(&taint) }) {
			v.add(field.Duplicate(path, taint.Key+":"+string(taint.Effect)))
		}
	}
}

func (v *validator) capacity(path *field.Path, capacity corev1.ResourceList) {
	for _, name := range slices.Sorted(maps.Keys(capacity)) {
		v.add(oneOf(path.Key(string(name)), name, corev1.ResourceCPU, corev1.ResourceMemory, corev1.ResourceEphemeralStorage, podspec.GPU)...)
		v.amount(path.Key(string(name)), capacity[name])
	}
}
