package manifest

import (
	"errors"
	"fmt"
	"iter"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/cellactor/cellactor/commands"
)

// An Object is one Kubernetes object of any kind, parsed but not yet checked.
type Object struct {
	metav1.TypeMeta
	root *value
	// decoded is shared by the objects of one file.
	decoded *budget
}

// String names the object in messages, as in `Pod "web" at line 12`.
func (o Object) String() string {
	if name := o.root.get("metadata").textAt("name"); name != "" {
		return clip(fmt.Sprintf("%s %q at line %d", o.Kind, name, o.root.line))
	}
	return clip(fmt.Sprintf("%s at line %d", o.Kind, o.root.line))
}

// Objects gives the objects of a YAML or JSON file in order, with Lists opened and empty
// documents left out. An error ends them. Decode each and drop it, so that the file is never in memory as a whole.
func Objects(data []byte) iter.Seq2[Object, error] {
	return objectsWithin(data, &budget{limit: maxDecodedFile})
}

func objectsWithin(data []byte, decoded *budget) iter.Seq2[Object, error] {
	return func(yield func(Object, error) bool) {
		s := splitter{decoded: decoded, yield: yield}
		if err := s.file(data); err != nil && !errors.Is(err, errEnough) {
			yield(Object{}, err)
		}
	}
}

// splitBody gives the objects of a command's body.
func splitBody(data []byte) (objects []Object, err error) {
	if len(data) > MaxBytes {
		return nil, tooLarge("the manifest", len(data))
	}
	defer takeTurn(data)()
	for object, err := range objectsWithin(data, &budget{limit: maxDecodedBody}) {
		if err != nil {
			return nil, err
		}
		objects = append(objects, object)
	}
	return objects, nil
}

var errEnough = errors.New("the reader has had enough")

type splitter struct {
	decoded *budget
	yield   func(Object, error) bool
}

func (s splitter) file(data []byte) error {
	if len(data) > MaxFileBytes {
		return commands.Refuse(commands.TooLarge, "the file is over the limit of %d MiB", MaxFileBytes>>20)
	}
	text, err := plainText(data)
	if err != nil {
		return err
	}
	for root, err := range parse(text) {
		if err == nil && root.kind != nullValue {
			err = s.object(root, metav1.TypeMeta{})
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// object yields an object, or the items of a List. implied is the type of an object that states none, such as an item of a PodList.
func (s splitter) object(root *value, implied metav1.TypeMeta) (err error) {
	if root.kind != mapValue {
		return refuseLine(root.line, "expected an object with apiVersion and kind, found %s", root.kind)
	}
	object := Object{root: root, decoded: s.decoded}
	if object.Kind, err = typeField(root, "kind", implied.Kind); err != nil {
		return err
	}
	if object.APIVersion, err = typeField(root, "apiVersion", implied.APIVersion); err != nil {
		return err
	}
	switch {
	case strings.HasSuffix(object.Kind, "List"):
		return s.list(object)
	case slices.ContainsFunc(root.members, func(m member) bool { return m.value.unread != nil }):
		return refuseField(field.NewPath("items"), root.line, "only a List has items, and this is a %s", object.Kind)
	case !s.yield(object, nil):
		return errEnough
	}
	return s.decoded.check()
}

func (s splitter) list(object Object) error {
	type list struct {
		metav1.TypeMeta
		Metadata metav1.ListMeta `json:"metadata"`
		Items    []opaque        `json:"items"`
	}
	if _, err := check[list](object.root); err != nil {
		return err
	}
	var implied metav1.TypeMeta
	if itemKind := strings.TrimSuffix(object.Kind, "List"); itemKind != "" {
		implied = metav1.TypeMeta{APIVersion: object.APIVersion, Kind: itemKind}
	}
	items := object.root.get("items")
	if items == nil {
		return nil
	}
	for item, err := range items.each() {
		if err == nil {
			err = s.object(item, implied)
		}
		if err != nil {
			return err
		}
	}
	return nil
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
