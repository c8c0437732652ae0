package manifest

import (
	"bytes"
	"fmt"
	"regexp"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/cellactor/cellactor/commands"
)

// An Object is one Kubernetes object of any kind, parsed but not yet checked.
type Object struct {
	metav1.TypeMeta
	root *value
}

// String names the object in messages, as in `Pod "web" at line 12`.
func (o Object) String() string {
	if name := o.root.get("metadata").textAt("name"); name != "" {
		return clip(fmt.Sprintf("%s %q at line %d", o.Kind, name, o.root.line))
	}
	return clip(fmt.Sprintf("%s at line %d", o.Kind, o.root.line))
}

// Split gives the objects of a YAML or JSON file in order, with Lists opened
// and empty documents left out.
func Split(data []byte) ([]Object, error) {
	if len(data) > MaxFileBytes {
		return nil, commands.Refuse(commands.TooLarge, "the file is over the limit of %d MiB", MaxFileBytes>>20)
	}
	text, err := plainText(data)
	if err != nil {
		return nil, err
	}
	roots, err := parse(text)
	if err != nil {
		return nil, err
	}
	var objects []Object
	for _, root := range roots {
		if root.kind == nullValue {
			continue
		}
		if objects, err = appendObjects(objects, root, metav1.TypeMeta{}); err != nil {
			return nil, err
		}
	}
	return objects, nil
}

var quotedFirstKey = regexp.MustCompile(`^\s*\{\s*"`)

// parse tries JSON first, as kubectl does: YAML in flow style starts alike.
func parse(text []byte) ([]*value, error) {
	if !bytes.HasPrefix(bytes.TrimSpace(text), []byte("{")) {
		return parseYAML(text)
	}
	roots, jsonErr := parseJSON(text)
	if jsonErr == nil {
		return roots, nil
	}
	roots, err := parseYAML(text)
	if err != nil && quotedFirstKey.Match(text) {
		return nil, jsonErr
	}
	return roots, err
}

// appendObjects takes implied as the type of an object that states none, as
// the items of a PodList do.
func appendObjects(objects []Object, root *value, implied metav1.TypeMeta) ([]Object, error) {
	if root.kind != mapValue {
		return nil, refuseLine(root.line, "expected an object with apiVersion and kind, found %s", root.kind)
	}
	object := Object{root: root}
	var err error
	if object.Kind, err = typeField(root, "kind", implied.Kind); err != nil {
		return nil, err
	}
	if object.APIVersion, err = typeField(root, "apiVersion", implied.APIVersion); err != nil {
		return nil, err
	}
	itemKind, isList := strings.CutSuffix(object.Kind, "List")
	if !isList {
		return append(objects, object), nil
	}

	type list struct {
		metav1.TypeMeta
		Metadata metav1.ListMeta `json:"metadata"`
		Items    []opaque        `json:"items"`
	}
	if err := check[list](root); err != nil {
		return nil, err
	}
	implied = metav1.TypeMeta{}
	if itemKind != "" {
		implied = metav1.TypeMeta{APIVersion: object.APIVersion, Kind: itemKind}
	}
	if items := root.get("items"); items != nil {
		for _, item := range items.items {
			if objects, err = appendObjects(objects, item, implied); err != nil {
				return nil, err
			}
		}
	}
	return objects, nil
}

func typeField(root *value, key, implied string) (string, error) {
	path := field.NewPath(key)
	switch entry := root.get(key); {
	case !entry.isEmpty() && entry.kind != stringValue:
		return "", wrongType(entry, path, stringValue)
	case !entry.isEmpty():
		return entry.text, nil
	case implied != "":
		return implied, nil
	}
	for _, m := range root.members {
		if m.key != key && strings.EqualFold(m.key, key) {
			return "", unknownField(m, nil, []string{key})
		}
	}
	return "", refuseField(path, root.line, `is required; a pod starts with "apiVersion: v1" and "kind: Pod"`)
}
