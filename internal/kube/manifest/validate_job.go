package manifest

import (
	"fmt"
	"math"
	"slices"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/cellactor/cellactor/internal/kube/indexset"
	"github.com/cellactor/cellactor/internal/kube/podspec"
)

// These limits are Kubernetes' own.
const (
	maxPolicyRules     = 20
	maxExitCodes       = 255
	maxIndexesText     = 64 << 10
	maxFailedIndexes   = 100_000
	manyCompletions    = 100_000
	maxFailedAmongMany = 10_000
)

const needsIndexed = "needs completionMode: Indexed"

// jobSpec holds a spec that has its defaults to the API server's rules, and to our limits.
func (v *validator) jobSpec(path *field.Path, spec batchv1.JobSpec, name string) {
	v.between(path.Child("parallelism"), int64(*spec.Parallelism), 0, MaxParallelism)
	v.notNegative(path.Child("completions"), spec.Completions)
	v.notNegative(path.Child("backoffLimit"), spec.BackoffLimit)
	v.notNegative(path.Child("ttlSecondsAfterFinished"), spec.TTLSecondsAfterFinished)
	if deadline := spec.ActiveDeadlineSeconds; deadline != nil {
		v.between(path.Child("activeDeadlineSeconds"), *deadline, 0, math.MaxInt32)
	}
	if *spec.ManualSelector {
		v.add(field.Forbidden(path.Child("manualSelector"), "a Job knows its pods without a selector; remove it"))
	}
	if spec.Selector != nil {
		v.add(field.Forbidden(path.Child("selector"), "a Job makes its own; remove it"))
	}
	if spec.Scheduling != nil {
		v.add(field.Forbidden(path.Child("scheduling"), "each pod is placed by itself; remove it"))
	}
	if by := spec.ManagedBy; by != nil && *by != batchv1.JobControllerName {
		v.add(field.Forbidden(path.Child("managedBy"), "no other controller can run a Job here; remove it"))
	}
	v.add(oneOf(path.Child("completionMode"), *spec.CompletionMode, batchv1.NonIndexedCompletion, batchv1.IndexedCompletion)...)
	v.indexes(path, spec)
	replacements := []batchv1.PodReplacementPolicy{batchv1.Failed, batchv1.TerminatingOrFailed}
	if spec.PodFailurePolicy != nil {
		v.failurePolicy(path.Child("podFailurePolicy", "rules"), spec)
		replacements = replacements[:1]
	}
	v.add(oneOf(path.Child("podReplacementPolicy"), *spec.PodReplacementPolicy, replacements...)...)
	v.jobTemplate(path.Child("template"), spec, name)
}

func (v *validator) notNegative(path *field.Path, value *int32) {
	if value != nil && *value < 0 {
		v.add(field.Invalid(path, *value, "must not be negative"))
	}
}

// indexes checks the fields that only an Indexed Job has.
func (v *validator) indexes(path *field.Path, spec batchv1.JobSpec) {
	perIndex, maxFailed, success := path.Child("backoffLimitPerIndex"), path.Child("maxFailedIndexes"), path.Child("successPolicy")
	if spec.MaxFailedIndexes != nil && spec.BackoffLimitPerIndex == nil {
		v.add(field.Required(perIndex, "maxFailedIndexes needs it"))
	}
	if *spec.CompletionMode != batchv1.IndexedCompletion {
		if spec.BackoffLimitPerIndex != nil {
			v.add(field.Forbidden(perIndex, needsIndexed))
		}
		if spec.SuccessPolicy != nil {
			v.add(field.Forbidden(success, needsIndexed))
		}
		return
	}
	if spec.Completions == nil {
		v.add(field.Required(path.Child("completions"), "an Indexed Job needs it"))
		return
	}
	v.notNegative(perIndex, spec.BackoffLimitPerIndex)
	completions := max(*spec.Completions, 0)
	most := min(completions, maxFailedIndexes)
	if completions > manyCompletions {
		most = maxFailedAmongMany
	}
	if spec.MaxFailedIndexes != nil {
		v.between(maxFailed, int64(*spec.MaxFailedIndexes), 0, int64(most))
	} else if spec.BackoffLimitPerIndex != nil && completions > manyCompletions {
		v.add(field.Required(maxFailed, fmt.Sprintf("a backoffLimitPerIndex needs it above %d completions", manyCompletions)))
	}
	if spec.SuccessPolicy != nil {
		v.successPolicy(success.Child("rules"), spec.SuccessPolicy.Rules, completions)
	}
}

func (v *validator) successPolicy(path *field.Path, rules []batchv1.SuccessPolicyRule, completions int32) {
	if !v.counted(path, len(rules), 1, maxPolicyRules) {
		return
	}
	for i, rule := range rules {
		path, among := path.Index(i), completions
		if rule.SucceededIndexes == nil && rule.SucceededCount == nil {
			v.add(field.Required(path, "succeededIndexes or succeededCount"))
		}
		if rule.SucceededIndexes != nil {
			among = v.indexList(path.Child("succeededIndexes"), *rule.SucceededIndexes, completions)
		}
		if rule.SucceededCount != nil {
			v.between(path.Child("succeededCount"), int64(*rule.SucceededCount), 0, int64(among))
		}
	}
}

// indexList gives the number of indexes in a list, or the completions if it is refused.
func (v *validator) indexList(path *field.Path, text string, completions int32) int32 {
	if len(text) > maxIndexesText {
		v.add(field.TooLong(path, "", maxIndexesText))
		return completions
	}
	switch set, err := indexset.Parse(text); {
	case err != nil:
		v.add(field.Invalid(path, text, err.Error()))
	case len(set) > 0 && set[len(set)-1].Last >= completions:
		v.add(field.Invalid(path, text, fmt.Sprintf("each index must be below the completions, %d", completions)))
	default:
		return set.Len()
	}
	return completions
}

// counted reports whether a list has an allowed length.
func (v *validator) counted(path *field.Path, count, least, most int) bool {
	switch {
	case count < least:
		v.add(field.Required(path, fmt.Sprint("at least ", least)))
	case count > most:
		v.add(field.TooMany(path, count, most))
	}
	return least <= count && count <= most
}

func (v *validator) failurePolicy(path *field.Path, spec batchv1.JobSpec) {
	if !v.counted(path, len(spec.PodFailurePolicy.Rules), 0, maxPolicyRules) {
		return
	}
	for i, rule := range spec.PodFailurePolicy.Rules {
		path := path.Index(i)
		v.add(oneOf(path.Child("action"), rule.Action, batchv1.PodFailurePolicyActionFailJob, batchv1.PodFailurePolicyActionFailIndex,
			batchv1.PodFailurePolicyActionIgnore, batchv1.PodFailurePolicyActionCount)...)
		if rule.Action == batchv1.PodFailurePolicyActionFailIndex && spec.BackoffLimitPerIndex == nil {
			v.add(field.Invalid(path.Child("action"), rule.Action, "needs a backoffLimitPerIndex"))
		}
		switch {
		case (rule.OnExitCodes == nil) == (len(rule.OnPodConditions) == 0):
			v.add(field.Required(path, "exactly one of onExitCodes and onPodConditions"))
		case rule.OnExitCodes != nil:
			v.exitCodes(path.Child("onExitCodes"), *rule.OnExitCodes, &corev1.Pod{Spec: spec.Template.Spec})
		default:
			v.podConditions(path.Child("onPodConditions"), rule.OnPodConditions)
		}
	}
}

func (v *validator) exitCodes(path *field.Path, codes batchv1.PodFailurePolicyOnExitCodesRequirement, pod *corev1.Pod) {
	const in, notIn = batchv1.PodFailurePolicyOnExitCodesOpIn, batchv1.PodFailurePolicyOnExitCodesOpNotIn
	v.add(oneOf(path.Child("operator"), codes.Operator, in, notIn)...)
	if name := codes.ContainerName; name != nil && !podspec.HasContainer(pod, *name) {
		v.add(field.Invalid(path.Child("containerName"), *name, "the template has no such container"))
	}
	path = path.Child("values")
	if !v.counted(path, len(codes.Values), 1, maxExitCodes) {
		return
	}
	for i, code := range codes.Values {
		if code == 0 && codes.Operator == in {
			v.add(field.Invalid(path.Index(i), code, "must not be 0 with the operator In"))
		}
		if slices.Contains(codes.Values[:i], code) {
			v.add(field.Duplicate(path.Index(i), code))
		}
	}
	if !slices.IsSorted(codes.Values) {
		v.add(field.Invalid(path, codes.Values, "must be in rising order"))
	}
}

func (v *validator) podConditions(path *field.Path, patterns []batchv1.PodFailurePolicyOnPodConditionsPattern) {
	if !v.counted(path, len(patterns), 1, maxPolicyRules) {
		return
	}
	for i, pattern := range patterns {
		v.requiredFormat(path.Index(i).Child("type"), string(pattern.Type), validation.IsQualifiedName)
		v.add(oneOf(path.Index(i).Child("status"), pattern.Status, corev1.ConditionTrue, corev1.ConditionFalse, corev1.ConditionUnknown)...)
	}
}
