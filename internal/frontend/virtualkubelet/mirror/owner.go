// Package mirror holds the rules of the virtual node, as pure functions. A cluster's
// pod has a mirror pod at the controller, with the same namespace, name and UID.
package mirror

import (
	"crypto/sha256"
	"encoding/hex"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/cellactor/cellactor/internal/kube/podspec"
)

// An Owner is one virtual node of one cluster. Several may share a controller.
type Owner struct{ Cluster, Node string }

func (o Owner) reference() metav1.OwnerReference {
	return metav1.OwnerReference{APIVersion: "cellactor/v1", Kind: podspec.VirtualNode, Name: o.Node, UID: types.UID(o.Cluster)}
}

// Owns reports whether the controller's pod is a mirror pod that this node has made.
func (o Owner) Owns(pod *corev1.Pod) bool {
	return pod != nil && slices.Contains(pod.OwnerReferences, o.reference())
}

// DependencyLabel is on each Secret and ConfigMap that a virtual node has made, with its Tag.
const DependencyLabel = "cellactor/virtual-node"

// Tag keeps the names of this node's Secrets and ConfigMaps apart from all others.
func (o Owner) Tag() string { return "vk" + digest(o.Cluster+"/"+o.Node) }

func digest(text string) string {
	sum := sha256.Sum256([]byte(text))
	return hex.EncodeToString(sum[:5])
}

func (o Owner) copyName(original string) string {
	suffix := "-" + o.Tag()
	if len(original)+len(suffix) > validation.DNS1123SubdomainMaxLength {
		suffix = digest(original) + suffix
		original = original[:validation.DNS1123SubdomainMaxLength-len(suffix)]
	}
	return original + suffix
}

// Plain gives a message of the controller with the names that the cluster knows.
func (o Owner) Plain(message string) string { return strings.ReplaceAll(message, "-"+o.Tag(), "") }
