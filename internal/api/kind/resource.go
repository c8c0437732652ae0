package kind

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/cellactor/cellactor/events"
	"github.com/cellactor/cellactor/internal/api/auth/access"
	"github.com/cellactor/cellactor/internal/engine/reactor"
	"github.com/cellactor/cellactor/internal/kube/manifest"
)

// A Resource is how users write and read a kind's objects. Every metav1.Object that its
// functions take is of the type that New gives.
type Resource struct {
	// Type is what a manifest has in apiVersion and kind.
	Type metav1.TypeMeta
	New  func() metav1.Object
	// Read is the permission for get and list, and Write for apply and delete.
	Read, Write access.Need

	// Decode reads a manifest of the Type. It is nil for a kind that cannot be applied.
	Decode func(manifest.Object) (object metav1.Object, warnings []string, err error)
	// ApplyOrder sorts the objects of one apply, the lowest first, so that what a pod needs is there before the pod.
	ApplyOrder int
	// Admit, if set, gives an object its defaults, and checks it. The Sites are zero in a check without a controller.
	Admit func(metav1.Object, manifest.Sites) (warnings []string, err error)
	// Apply and Delete give the commands for the entity. Apply's UID is for an object that is new.
	// They are nil where the gateway has a route of its own.
	Apply  func(object metav1.Object, uid string) reactor.Message
	Delete func(key events.Key, uid string) reactor.Message

	// Columns stand between NAME and AGE in a table, and WideColumns after AGE. Row gives the values of both, in that order.
	Columns, WideColumns []string
	Row                  func(metav1.Object) []string
}
