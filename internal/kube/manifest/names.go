package manifest

import (
	"cmp"

	"k8s.io/apimachinery/pkg/types"
)

// Names gives what the body of a request names: the objects of a manifest, the pods of a set, or the one
// object of any other document. It checks nothing, and gives none for a body that cannot be parsed.
func Names(body []byte) (names []types.NamespacedName, allNamespaces bool) {
	objects, _ := splitBody(body) // What is no manifest is read as a plain document.
	for _, object := range objects {
		names = append(names, nameIn(object.root.get("metadata")))
	}
	if len(names) > 0 || len(body) > MaxBytes {
		return names, false
	}
	root := firstDocument(body)
	if root == nil {
		return nil, false
	}
	own := nameIn(root)
	if pods := root.get("pods"); pods != nil {
		for _, item := range pods.items {
			name := nameIn(item)
			name.Namespace = cmp.Or(name.Namespace, own.Namespace)
			names = append(names, name)
		}
	}
	if len(names) == 0 {
		names = append(names, own)
	}
	return names, root.textAt("allNamespaces") == "true"
}

func nameIn(v *value) types.NamespacedName {
	return types.NamespacedName{Namespace: v.textAt("namespace"), Name: v.textAt("name")}
}

func firstDocument(body []byte) *value {
	text, err := plainText(body)
	if err != nil {
		return nil
	}
	defer takeTurn(body)()
	for root, err := range parse(text) {
		if err != nil {
			return nil
		}
		if root.kind != nullValue {
			return root
		}
	}
	return nil
}
