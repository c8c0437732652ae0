package manifest

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	schedulingv1 "k8s.io/api/scheduling/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/cellactor/cellactor/commands"
	"github.com/cellactor/cellactor/events"
	"github.com/cellactor/cellactor/internal/kube/usage"
)

// SystemClassPrefix starts the names of Kubernetes' own priority classes.
const SystemClassPrefix = "system-"

// AdmitQuota gives a ResourceQuota its defaults, and checks it.
func AdmitQuota(quota *corev1.ResourceQuota) error {
	setDefault(&quota.Namespace, commands.DefaultNamespace)
	errs := plainMetadata(quota.ObjectMeta, events.KindResourceQuota)
	const noScopes = "a quota covers every pod of its namespace; remove the field"
	if len(quota.Spec.Scopes) > 0 {
		errs = append(errs, field.Forbidden(specPath.Child("scopes"), noScopes))
	}
	if quota.Spec.ScopeSelector != nil {
		errs = append(errs, field.Forbidden(specPath.Child("scopeSelector"), noScopes))
	}
	for _, name := range slices.Sorted(maps.Keys(quota.Spec.Hard)) {
		if err := checkLimit(name, quota.Spec.Hard[name]); err != nil {
			errs = append(errs, err)
		}
	}
	return refuseAll(errs)
}

func checkLimit(name corev1.ResourceName, limit resource.Quantity) *field.Error {
	path := specPath.Child("hard").Key(string(name))
	largest := int64(1 << 50)
	if name == usage.CostPerHour {
		largest = 1_000_000
	}
	switch {
	case !slices.Contains(usage.Names(), name):
		return field.NotSupported(path, name, usage.Names())
	case limit.Sign() < 0 || limit.CmpInt64(largest) > 0:
		return field.Invalid(path, limit.String(), fmt.Sprintf("must be between 0 and %d", largest))
	case (name == corev1.ResourcePods || name == usage.RequestsGPU) && isFractional(limit):
		return field.Invalid(path, limit.String(), "must be a whole number")
	}
	return nil
}

// AdmitPriorityClass gives a PriorityClass its defaults, and checks it.
func AdmitPriorityClass(class *schedulingv1.PriorityClass) error {
	const highest = 1_000_000_000
	errs := plainMetadata(class.ObjectMeta, events.KindPriorityClass)
	if class.Namespace != "" {
		errs = append(errs, field.Forbidden(metadataPath.Child("namespace"), "a priorityclass has none"))
	}
	if strings.HasPrefix(class.Name, SystemClassPrefix) {
		errs = append(errs, field.Forbidden(metadataPath.Child("name"), "names that start with "+SystemClassPrefix+" are reserved"))
	}
	if class.Value > highest {
		errs = append(errs, field.Invalid(field.NewPath("value"), class.Value, fmt.Sprintf("must be at most %d", highest)))
	}
	setDefault(&class.PreemptionPolicy, new(corev1.PreemptNever))
	if *class.PreemptionPolicy != corev1.PreemptNever {
		errs = append(errs, field.Forbidden(field.NewPath("preemptionPolicy"), "no pod is preempted; write Never, or remove the field"))
	}
	return refuseAll(errs)
}
