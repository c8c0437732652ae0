package manifest

import (
	"encoding/base64"
	"encoding/json"
	"reflect"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/cellactor/cellactor/commands"
	"github.com/cellactor/cellactor/internal/kube/manifest/quantity"
)

// opaque stands for a value that is checked elsewhere.
type opaque struct{}

// decode fills target, a pointer to a Kubernetes type.
func decode[T any](root *value, target *T, decoded *budget) error {
	size, err := check[T](root)
	if err != nil {
		return err
	}
	data := root.appendJSON(nil)
	if len(data) > MaxBytes {
		return tooLarge("as JSON, the object", len(data))
	}
	if err := decoded.spend(size + len(data)); err != nil {
		return err
	}
	if err := json.Unmarshal(data, target); err != nil {
		return commands.Refuse(commands.Invalid, "%s", clip(err.Error()))
	}
	return nil
}

// check tests that a value fits the Go type T, and estimates the memory that the Go value would take beside its text.
// The JSON decoders test much the same, but give no line, no index in a path, and no path at all for a bad quantity.
func check[T any](root *value) (size int, err error) {
	var c checker
	err = c.value(root, reflect.TypeFor[*T](), nil)
	return c.size, err
}

type checker struct{ size int }

// mapSlots is how many entries a Go map has room for at the least.
const mapSlots = 8

func (c *checker) value(v *value, t reflect.Type, path *field.Path) error {
	if t.Kind() == reflect.Pointer {
		t = t.Elem()
		c.size += int(t.Size())
	}
	switch {
	case v.kind == nullValue, t == reflect.TypeFor[opaque]():
		return nil
	case t == reflect.TypeFor[resource.Quantity]():
		return checkQuantity(v, path)
	case t == reflect.TypeFor[[]byte]():
		return checkBase64(v, path)
	case t == reflect.TypeFor[metav1.Duration]():
		return checkDuration(v, path)
	case t == reflect.TypeFor[metav1.Time]() && v.kind != stringValue:
		return wrongType(v, path, "a time")
	case t == reflect.TypeFor[intstr.IntOrString]() && v.kind != stringValue:
		t = reflect.TypeFor[int32]()
	}
	if reflect.PointerTo(t).Implements(reflect.TypeFor[json.Unmarshaler]()) {
		custom := reflect.New(t).Interface().(json.Unmarshaler)
		if err := custom.UnmarshalJSON(v.appendJSON(nil)); err != nil {
			return refuseField(path, v.line, "%v", err)
		}
		return nil
	}
	if want := kindOf(t); v.kind != want {
		return wrongType(v, path, want)
	}
	switch v.kind {
	case numberValue:
		if json.Unmarshal([]byte(v.text), reflect.New(t).Interface()) != nil {
			return refuseField(path, v.line, "expected a whole number of %d bits, found %s", t.Bits(), v.text)
		}
	case listValue:
		c.size += len(v.items) * int(t.Elem().Size())
		for i, item := range v.items {
			if err := c.value(item, t.Elem(), path.Index(i)); err != nil {
				return err
			}
		}
	case mapValue:
		return c.members(v, t, path)
	}
	return nil
}

func (c *checker) members(v *value, t reflect.Type, path *field.Path) error {
	if t.Kind() == reflect.Map {
		c.size += max(len(v.members), mapSlots) * int(t.Key().Size()+t.Elem().Size())
	}
	lines := make(map[string]int, len(v.members))
	for _, m := range v.members {
		var memberType reflect.Type
		var memberPath *field.Path
		if t.Kind() == reflect.Map {
			memberType, memberPath = t.Elem(), path.Key(m.key)
		} else {
			fields := fieldsOf(t)
			i := slices.IndexFunc(fields, func(f jsonField) bool { return f.name == m.key })
			if i < 0 {
				return unknownField(m, path, namesOf(fields))
			}
			memberType, memberPath = fields[i].Type, path.Child(m.key)
		}
		if first, seen := lines[m.key]; seen {
			if path == nil && (m.key == "apiVersion" || m.key == "kind") {
				return refuseField(memberPath, m.line, `duplicate field, first at line %d; put a line "---" between objects`, first)
			}
			return refuseField(memberPath, m.line, "duplicate field, first at line %d", first)
		}
		lines[m.key] = m.line
		if err := c.value(m.value, memberType, memberPath); err != nil {
			return err
		}
	}
	return nil
}

// checkBase64 does not quote the value, which may be a password.
func checkBase64(v *value, path *field.Path) error {
	if _, err := base64.StdEncoding.DecodeString(v.text); err != nil || v.kind != stringValue {
		return refuseField(path, v.line, "is not base64; a Secret takes plain text under stringData, and a ConfigMap under data")
	}
	return nil
}

func checkQuantity(v *value, path *field.Path) error {
	if v.kind != stringValue && v.kind != numberValue {
		return wrongType(v, path, "a quantity")
	}
	if _, err := quantity.Parse(v.text); err != nil {
		return refuseField(path, v.line, "%v", err)
	}
	return nil
}

var (
	bareNumber = regexp.MustCompile(`^\d+(\.\d+)?$`)
	longUnit   = regexp.MustCompile(`(?i)\d ?[dwy]`)
)

func checkDuration(v *value, path *field.Path) error {
	if v.kind != stringValue && v.kind != numberValue {
		return wrongType(v, path, "a duration")
	}
	switch _, err := time.ParseDuration(v.text); {
	case err == nil && v.kind == stringValue:
		return nil
	case bareNumber.MatchString(v.text):
		return refuseField(path, v.line, "a duration needs a unit, such as %ss", v.text)
	case longUnit.MatchString(v.text):
		return refuseField(path, v.line, "the largest unit is h: a day is 24h, and a week 168h")
	}
	return refuseField(path, v.line, "expected a duration such as 3s, 5m or 1h30m")
}

func kindOf(t reflect.Type) valueKind {
	switch t.Kind() {
	case reflect.Struct, reflect.Map:
		return mapValue
	case reflect.Slice:
		return listValue
	case reflect.String:
		return stringValue
	case reflect.Bool:
		return boolValue
	default:
		return numberValue
	}
}

// wrongType does not quote the value, which may be a password.
func wrongType(v *value, path *field.Path, want valueKind) error {
	if want == stringValue && (v.kind == boolValue || v.kind == numberValue) {
		return refuseField(path, v.line, "expected a string, found %s; put it in quotes", v.kind)
	}
	return refuseField(path, v.line, "expected %s, found %s", want, v.kind)
}

func unknownField(m member, parent *field.Path, known []string) error {
	key := m.key
	if quoted := strconv.QuoteToASCII(key); key == "" || quoted != `"`+key+`"` {
		key = quoted // It may differ from a known key by a character that does not show.
	}
	for _, name := range known {
		if nearlyEqual(strings.ToLower(m.key), strings.ToLower(name)) {
			return refuseField(parent.Child(key), m.line, "unknown field; did you mean %s?", name)
		}
	}
	return refuseField(parent.Child(key), m.line, "unknown field")
}

// nearlyEqual allows one slip: a letter added, left out or changed, or two swapped.
func nearlyEqual(a, b string) bool {
	for a != "" && b != "" && a[0] == b[0] {
		a, b = a[1:], b[1:]
	}
	for a != "" && b != "" && a[len(a)-1] == b[len(b)-1] {
		a, b = a[:len(a)-1], b[:len(b)-1]
	}
	return len(a) <= 1 && len(b) <= 1 || len(a) == 2 && len(b) == 2 && a[0] == b[1] && a[1] == b[0]
}

// A jsonField is a struct's field under the name that manifests use.
type jsonField struct {
	reflect.StructField
	name string
}

var fieldCache sync.Map // reflect.Type to []jsonField

// fieldsOf lists a struct's fields, with those of inlined structs as its own.
func fieldsOf(t reflect.Type) []jsonField {
	if cached, ok := fieldCache.Load(t); ok {
		return cached.([]jsonField)
	}
	var fields []jsonField
	for f := range t.Fields() {
		name, _, _ := strings.Cut(f.Tag.Get("json"), ",")
		switch {
		case name == "" && f.Anonymous:
			for _, inner := range fieldsOf(f.Type) {
				inner.Index = slices.Concat(f.Index, inner.Index)
				fields = append(fields, inner)
			}
		case name != "" && name != "-":
			fields = append(fields, jsonField{StructField: f, name: name})
		}
	}
	fieldCache.Store(t, fields)
	return fields
}

func namesOf(fields []jsonField) []string {
	names := make([]string, len(fields))
	for i, f := range fields {
		names[i] = f.name
	}
	return names
}
