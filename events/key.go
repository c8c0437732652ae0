package events

import (
	"cmp"
	"fmt"
	"strings"
)

// Stream is the JetStream stream that holds the log.
const Stream = "CELL_LOG"

// ClusterIDKey is where the stream's metadata has the ID that was made with the log.
const ClusterIDKey = "cellactor.cluster"

// SubjectPrefix starts the subject of every commit.
const SubjectPrefix = "cell.log."

// LivePrefix replaces SubjectPrefix in the copy of a stored commit that subscribers hear.
const LivePrefix = "cell.events."

// A Key names an entity. Only namespaced kinds have a Namespace.
type Key struct {
	Kind      Kind
	Namespace string
	Name      string
}

// PodKey names a pod.
func PodKey(namespace, name string) Key {
	return Key{Kind: KindPod, Namespace: namespace, Name: name}
}

// SecretKey names a Secret.
func SecretKey(namespace, name string) Key {
	return Key{Kind: KindSecret, Namespace: namespace, Name: name}
}

// ConfigMapKey names a ConfigMap.
func ConfigMapKey(namespace, name string) Key {
	return Key{Kind: KindConfigMap, Namespace: namespace, Name: name}
}

// DaemonSetKey names a DaemonSet.
func DaemonSetKey(namespace, name string) Key {
	return Key{Kind: KindDaemonSet, Namespace: namespace, Name: name}
}

// UploadKey names an upload.
func UploadKey(namespace, name string) Key {
	return Key{Kind: KindUpload, Namespace: namespace, Name: name}
}

// CacheKey names a cache.
func CacheKey(namespace, name string) Key {
	return Key{Kind: KindCache, Namespace: namespace, Name: name}
}

// TokenKey names a join token.
func TokenKey(id string) Key { return Key{Kind: KindToken, Name: id} }

// NodeKey names a node.
func NodeKey(name string) Key { return Key{Kind: KindNode, Name: name} }

// LaunchKey names a launch.
func LaunchKey(id string) Key { return Key{Kind: KindLaunch, Name: id} }

// String gives "pod/default/web" or "node/cell-1".
func (k Key) String() string {
	text := string(k.Kind)
	for _, part := range []string{k.Namespace, k.Name} {
		if part != "" {
			text += "/" + part
		}
	}
	return text
}

// Compare orders keys by kind, namespace and name.
func (k Key) Compare(other Key) int {
	switch {
	case k.Kind != other.Kind:
		return cmp.Compare(k.Kind, other.Kind)
	case k.Namespace != other.Namespace:
		return strings.Compare(k.Namespace, other.Namespace)
	}
	return strings.Compare(k.Name, other.Name)
}

// Covers reports whether other has each of the parts that k has.
func (k Key) Covers(other Key) bool {
	return (k.Kind == "" || k.Kind == other.Kind) && (k.Namespace == "" || k.Namespace == other.Namespace) &&
		(k.Name == "" || k.Name == other.Name)
}

// Tokens gives the key as the tail of a subject, such as "pod.default.web".
func (k Key) Tokens() string {
	if k.Namespace == "" {
		return string(k.Kind) + "." + Token(k.Name)
	}
	return string(k.Kind) + "." + k.Namespace + "." + Token(k.Name)
}

// Subject is where the entity's commits are stored.
func (k Key) Subject() string { return SubjectPrefix + k.Tokens() }

// Token writes a valid Kubernetes name as one token of a subject. Such a name
// holds no underscore, so the mapping can be undone.
func Token(name string) string { return strings.ReplaceAll(name, ".", "_") }

// ParseSubject undoes Key.Subject.
func ParseSubject(subject string) (Key, error) {
	tail, inLog := strings.CutPrefix(subject, SubjectPrefix)
	tokens := strings.Split(tail, ".")
	if !inLog || len(tokens) < 2 || len(tokens) > 3 {
		return Key{}, fmt.Errorf("%q is not the subject of an entity", subject)
	}
	key := Key{Kind: Kind(tokens[0]), Name: strings.ReplaceAll(tokens[len(tokens)-1], "_", ".")}
	if len(tokens) == 3 {
		key.Namespace = tokens[1]
	}
	return key, nil
}
