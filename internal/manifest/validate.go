package manifest

import (
	"cmp"
	"fmt"
	"reflect"
	"regexp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apivalidation "k8s.io/apimachinery/pkg/api/validation"
	metavalidation "k8s.io/apimachinery/pkg/apis/meta/v1/validation"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/cellactor/cellactor/internal/annotation"
)

// A validator holds a pod that has its defaults to the API server's rules.
type validator struct {
	errs field.ErrorList
}

func validate(pod *corev1.Pod) field.ErrorList {
	var v validator
	v.metadata(pod)
	v.spec(&pod.Spec)
	return v.errs
}

func (v *validator) add(errs ...*field.Error) { v.errs = append(v.errs, errs...) }

// format checks a value, unless it is empty, with one of apimachinery's rules.
func (v *validator) format(path *field.Path, value string, rule func(string) []string) {
	if value == "" {
		return
	}
	for _, problem := range rule(value) {
		v.add(field.Invalid(path, value, problem))
	}
}

func (v *validator) required(path *field.Path, value string) {
	if value == "" {
		v.add(field.Required(path, ""))
	}
}

func (v *validator) unique(path *field.Path, value string, seen sets.Set[string]) {
	if value != "" && seen.Has(value) {
		v.add(field.Duplicate(path, value))
	}
	seen.Insert(value)
}

func (v *validator) name(path *field.Path, name string, seen sets.Set[string]) {
	v.required(path, name)
	v.format(path, name, validation.IsDNS1123Label)
	v.unique(path, name, seen)
}

func oneOf[T ~string](path *field.Path, value T, allowed ...T) field.ErrorList {
	if slices.Contains(allowed, value) {
		return nil
	}
	return field.ErrorList{field.NotSupported(path, value, allowed)}
}

// A UID becomes a token of subjects and the name of a directory.
var uidPattern = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9_-]{0,63}$`)

func (v *validator) metadata(pod *corev1.Pod) {
	meta := pod.ObjectMeta
	if meta.Name == "" && meta.GenerateName != "" {
		meta.Name = "generated"
	}
	errs := apivalidation.ValidateObjectMeta(&meta, true, apivalidation.NameIsDNSSubdomain, metadataPath)
	// Labels and annotations are checked in the order of a map.
	slices.SortStableFunc(errs, func(a, b *field.Error) int { return cmp.Compare(a.Error(), b.Error()) })
	v.add(errs...)
	if pod.UID != "" && !uidPattern.MatchString(string(pod.UID)) {
		v.add(field.Invalid(metadataPath.Child("uid"), pod.UID, "must be up to 64 letters, digits, '-' and '_', and start with a letter or digit"))
	}
	_, errs = annotation.Parse(pod.Annotations)
	v.add(errs...)
}

func (v *validator) spec(spec *corev1.PodSpec) {
	volumes := sets.New[string]()
	for i, volume := range spec.Volumes {
		v.volume(specPath.Child("volumes").Index(i), volume, volumes)
	}
	if len(spec.Containers) == 0 {
		v.add(field.Required(specPath.Child("containers"), "a pod needs a container"))
	}
	names := sets.New[string]()
	for c, path := range containers(spec) {
		v.name(path.Child("name"), c.Name, names)
		v.container(path, c, volumes)
	}
	v.add(oneOf(specPath.Child("restartPolicy"), spec.RestartPolicy,
		corev1.RestartPolicyAlways, corev1.RestartPolicyOnFailure, corev1.RestartPolicyNever)...)
	v.add(oneOf(specPath.Child("dnsPolicy"), spec.DNSPolicy,
		corev1.DNSClusterFirst, corev1.DNSClusterFirstWithHostNet, corev1.DNSDefault, corev1.DNSNone)...)
	if grace := *spec.TerminationGracePeriodSeconds; grace > maxGraceSeconds {
		v.add(field.Invalid(specPath.Child("terminationGracePeriodSeconds"), grace, fmt.Sprintf("must be at most %d, a year", maxGraceSeconds)))
	}
	v.format(specPath.Child("hostname"), spec.Hostname, validation.IsDNS1123Label)
	v.format(specPath.Child("subdomain"), spec.Subdomain, validation.IsDNS1123Label)
	v.format(specPath.Child("priorityClassName"), spec.PriorityClassName, validation.IsDNS1123Subdomain)
	if spec.PreemptionPolicy != nil {
		v.add(oneOf(specPath.Child("preemptionPolicy"), *spec.PreemptionPolicy, corev1.PreemptLowerPriority, corev1.PreemptNever)...)
	}
	for i, toleration := range spec.Tolerations {
		v.toleration(specPath.Child("tolerations").Index(i), toleration)
	}
}

func (v *validator) volume(path *field.Path, volume corev1.Volume, seen sets.Set[string]) {
	v.name(path.Child("name"), volume.Name, seen)
	source := reflect.ValueOf(volume.VolumeSource)
	var types []string
	for _, f := range fieldsOf(source.Type()) {
		if !source.FieldByIndex(f.Index).IsNil() {
			types = append(types, f.name)
		}
	}
	if len(types) > 1 {
		v.add(field.Forbidden(path.Child(types[1]), "a volume has one type, and this one has "+strings.Join(types, " and ")))
	}
	if dir := volume.EmptyDir; dir != nil && dir.SizeLimit != nil {
		v.amount(path.Child("emptyDir", "sizeLimit"), *dir.SizeLimit)
	}
}

func (v *validator) toleration(path *field.Path, t corev1.Toleration) {
	if t.Key != "" {
		v.add(metavalidation.ValidateLabelName(t.Key, path.Child("key"))...)
	}
	operator := cmp.Or(t.Operator, corev1.TolerationOpEqual)
	v.add(oneOf(path.Child("operator"), operator,
		corev1.TolerationOpEqual, corev1.TolerationOpExists, corev1.TolerationOpLt, corev1.TolerationOpGt)...)
	switch exists := operator == corev1.TolerationOpExists; {
	case !exists && t.Key == "":
		v.add(field.Invalid(path.Child("operator"), t.Operator, "must be Exists when there is no key"))
	case exists && t.Value != "":
		v.add(field.Invalid(path.Child("value"), t.Value, "must be empty when the operator is Exists"))
	}
	if t.Effect != "" {
		v.add(oneOf(path.Child("effect"), t.Effect,
			corev1.TaintEffectNoSchedule, corev1.TaintEffectPreferNoSchedule, corev1.TaintEffectNoExecute)...)
	}
	if t.TolerationSeconds != nil && t.Effect != corev1.TaintEffectNoExecute {
		v.add(field.Invalid(path.Child("effect"), t.Effect, "must be NoExecute when tolerationSeconds is set"))
	}
}
