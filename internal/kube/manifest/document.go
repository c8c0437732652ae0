package manifest

import (
	"encoding/json"
	"reflect"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/cellactor/cellactor/internal/provider"
)

// Document decodes one YAML or JSON document that is not a Kubernetes object,
// such as a configuration or a request, as strictly as a manifest. What it does
// not mention stays as it is in target.
func Document[T any](data []byte, target *T) error { return Configuration(data, target, nil) }

// Configuration is Document for a file in which providers have sections of their own, by name.
func Configuration[T any](data []byte, target *T, sections map[string]provider.Config) error {
	if len(data) > MaxBytes {
		return tooLarge("the document", len(data))
	}
	text, err := plainText(data)
	if err != nil {
		return err
	}
	defer takeTurn(data)()
	var roots []*value
	for root, err := range parse(text) {
		if err != nil {
			return err
		}
		if root.kind != nullValue {
			roots = append(roots, root)
		}
	}
	switch {
	case len(roots) == 0:
		return nil
	case len(roots) > 1:
		return refuseLine(roots[1].line, "expected one document, found %d", len(roots))
	case roots[0].kind != mapValue:
		return refuseLine(roots[0].line, "expected an object, found %s", roots[0].kind)
	}
	for name, section := range sections {
		at := slices.IndexFunc(roots[0].members, func(m member) bool { return m.key == name })
		if at < 0 {
			continue
		}
		value := roots[0].members[at].value
		roots[0].members = slices.Delete(roots[0].members, at, at+1)
		if err := new(checker).value(value, reflect.TypeOf(section), field.NewPath(name)); err != nil {
			return err
		}
		if err := json.Unmarshal(value.appendJSON(nil), section); err != nil {
			return err
		}
	}
	return decode(roots[0], target, &budget{limit: maxDecodedBody})
}

// Decode reads an object strictly into target, whose metadata is meta. It drops the status and
// the metadata that a server sets, and the warnings say so.
func Decode[T any](o Object, apiVersion string, target *T, meta *metav1.ObjectMeta) (warnings []string, err error) {
	if o.APIVersion != apiVersion {
		return nil, refuseField(field.NewPath("apiVersion"), o.root.line, "a %s's is %s, not %q", o.Kind, apiVersion, o.APIVersion)
	}
	if err := decode(o.root.without("status"), target, o.decoded); err != nil {
		return nil, err
	}
	var dropped dropList
	dropped.note("status", !o.root.get("status").isEmpty())
	*meta = dropped.withoutServerMetadata(*meta)
	return dropped.warnings(), nil
}
