package view

import (
	"strconv"

	appsv1 "k8s.io/api/apps/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/cellactor/cellactor/actors/daemonset"
	"github.com/cellactor/cellactor/internal/shell"
)

// DaemonSet gives a set that has been applied as an apps/v1 DaemonSet. The result
// shares memory with the state, and must not be changed.
func DaemonSet(fold shell.Fold[daemonset.State]) appsv1.DaemonSet {
	s := fold.State
	object := *s.Set
	object.TypeMeta = metav1.TypeMeta{APIVersion: "apps/v1", Kind: "DaemonSet"}
	object.ResourceVersion, object.CreationTimestamp, object.Status = strconv.FormatUint(fold.Seq, 10), metav1.NewTime(s.CreatedAt), s.Status
	if !s.DeletingAt.IsZero() {
		object.DeletionTimestamp = new(metav1.NewTime(s.DeletingAt))
	}
	return object
}
