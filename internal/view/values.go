package view

import (
	"strconv"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/cellactor/cellactor/actors/values"
	"github.com/cellactor/cellactor/commands"
	"github.com/cellactor/cellactor/events"
	"github.com/cellactor/cellactor/internal/manifest"
	"github.com/cellactor/cellactor/internal/shell"
)

// Values gives what the log has of a Secret or a ConfigMap that exists.
func Values(fold shell.Fold[values.State]) manifest.Values {
	s := fold.State
	return manifest.Values{Type: s.Current.Type, Immutable: s.Current.Immutable, Meta: metav1.ObjectMeta{
		Namespace: fold.Key.Namespace, Name: fold.Key.Name, UID: types.UID(s.UID), Labels: s.Current.Labels,
		ResourceVersion: strconv.FormatUint(s.ChangedAt, 10), CreationTimestamp: metav1.NewTime(s.CreatedAt),
	}}
}

// Keys gives that as a v1 object, with commands.KeysAnnotation in place of its values.
func Keys(fold shell.Fold[values.State]) metav1.Object {
	v := Values(fold)
	v.Meta.Annotations = map[string]string{commands.KeysAnnotation: strings.Join(fold.State.Current.Keys, ",")}
	if fold.Key.Kind == events.KindSecret {
		return v.Secret()
	}
	return v.ConfigMap()
}
