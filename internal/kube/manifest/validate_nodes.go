package manifest

import (
	"cmp"
	"errors"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	metavalidation "k8s.io/apimachinery/pkg/apis/meta/v1/validation"
	utilerrors "k8s.io/apimachinery/pkg/util/errors"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"
)

// nodeChoice checks the fields by which a pod chooses its node.
func (v *validator) nodeChoice() {
	v.format(specPath.Child("nodeName"), v.pod.NodeName, validation.IsDNS1123Subdomain)
	v.add(sorted(metavalidation.ValidateLabels(v.pod.NodeSelector, specPath.Child("nodeSelector")))...)
	if v.pod.Affinity == nil || v.pod.Affinity.NodeAffinity == nil ||
		v.pod.Affinity.NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution == nil {
		return
	}
	required := v.pod.Affinity.NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution
	path := specPath.Child("affinity", "nodeAffinity", "requiredDuringSchedulingIgnoredDuringExecution")
	if len(required.NodeSelectorTerms) == 0 {
		v.add(field.Required(path.Child("nodeSelectorTerms"), "must have at least one term"))
	}
	for i, term := range required.NodeSelectorTerms {
		for j, requirement := range term.MatchFields {
			v.add(oneOf(path.Child("nodeSelectorTerms").Index(i).Child("matchFields").Index(j).Child("key"),
				requirement.Key, metav1.ObjectNameField)...)
		}
	}
	if _, err := nodeaffinity.NewNodeSelector(required, field.WithPath(path)); err != nil {
		if first, isField := errors.AsType[*field.Error](firstOf(err)); isField {
			v.add(first)
		} else {
			v.add(field.Forbidden(path, err.Error()))
		}
	}
}

func firstOf(err error) error {
	if all, ok := errors.AsType[utilerrors.Aggregate](err); ok {
		return utilerrors.Flatten(all).Errors()[0]
	}
	return err
}

// sorted orders errors that were found by ranging over a map, so that the message is always the same.
func sorted(errs field.ErrorList) field.ErrorList {
	slices.SortStableFunc(errs, func(a, b *field.Error) int { return cmp.Compare(a.Error(), b.Error()) })
	return errs
}
