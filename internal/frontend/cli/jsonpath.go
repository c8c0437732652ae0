package cli

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	kjson "k8s.io/apimachinery/pkg/util/json"
	"k8s.io/client-go/util/jsonpath"

	"github.com/cellactor/cellactor/internal/kube/manifest/quantity"
)

// A jsonPath is a template in kubectl's JSONPath. It is kept as text, because
// running a parsed one with a range in it changes it.
type jsonPath string

func parseTemplate(text string) (jsonPath, error) {
	_, err := jsonPath(text).compile()
	return jsonPath(text), err
}

// parsePath reads one expression, whose braces and first dot may be left out.
func parsePath(text string) (jsonPath, error) {
	if strings.HasPrefix(text, "{") {
		text = strings.TrimSuffix(text[1:], "}")
	}
	if text == "" {
		return "", errors.New("a path is empty; write one such as .metadata.name")
	}
	return parseTemplate("{." + strings.TrimPrefix(text, ".") + "}")
}

func (p jsonPath) compile() (*jsonpath.JSONPath, error) {
	compiled := jsonpath.New("").AllowMissingKeys(true)
	return compiled, p.blame(compiled.Parse(string(p)))
}

func (p jsonPath) blame(err error) error {
	if err != nil {
		return fmt.Errorf("JSONPath %s: %w", p, err)
	}
	return nil
}

// prepare gives the compiled path, and the object as plain maps and lists.
func (p jsonPath) prepare(object any) (compiled *jsonpath.JSONPath, data any, err error) {
	text, err := json.Marshal(object)
	if err == nil {
		err = kjson.Unmarshal(text, &data) // It keeps whole numbers whole.
	}
	if err == nil {
		compiled, err = p.compile()
	}
	return compiled, data, err
}

func (p jsonPath) print(w io.Writer, object any) error {
	compiled, data, err := p.prepare(object)
	if err != nil {
		return err
	}
	return p.blame(compiled.Execute(w, data))
}

// find gives each value that the path leads to, as text.
func (p jsonPath) find(object metav1.Object) ([]string, error) {
	compiled, data, err := p.prepare(object)
	if err != nil {
		return nil, err
	}
	results, err := compiled.FindResults(data)
	var values []string
	for _, result := range slices.Concat(results...) {
		if value := result.Interface(); value != nil {
			values = append(values, fmt.Sprint(value))
		}
	}
	return values, p.blame(err)
}

// sort puts the objects that lack the value first.
func (p jsonPath) sort(objects []metav1.Object) (found bool, err error) {
	keys := make(map[metav1.Object][]string, len(objects))
	for _, object := range objects {
		if keys[object], err = p.find(object); err != nil {
			return false, err
		}
		found = found || len(keys[object]) > 0
	}
	slices.SortStableFunc(objects, func(a, b metav1.Object) int { return slices.CompareFunc(keys[a], keys[b], compareValues) })
	return found, nil
}

// compareValues orders numbers and quantities by size, and before all other text.
func compareValues(a, b string) int {
	sizeA, errA := quantity.Parse(a)
	sizeB, errB := quantity.Parse(b)
	switch {
	case errA == nil && errB == nil:
		return sizeA.Cmp(sizeB)
	case errA == nil:
		return -1
	case errB == nil:
		return 1
	}
	return cmp.Compare(a, b)
}

// parsePathCondition reads "PATH=VALUE", or a "PATH" that only has to exist.
func parsePathCondition(text string) (func(metav1.Object) (bool, error), error) {
	parts := splitOutsideBrackets(text, '=')
	path, err := parsePath(parts[0])
	wanted := strings.Trim(strings.Join(parts[1:], "="), `'"`)
	if len(parts) > 1 && (wanted == "" || wanted[0] == '=') {
		return nil, fmt.Errorf("--for takes jsonpath={PATH} or jsonpath={PATH}=VALUE, not %q", text)
	}
	return func(object metav1.Object) (bool, error) {
		switch values, err := path.find(object); {
		case err != nil || len(values) == 0:
			return false, nil //nolint:nilerr // An index past the end of a list is an error, and the list may yet grow.
		case wanted == "":
			return true, nil
		case len(values) > 1:
			return false, fmt.Errorf("JSONPath %s matches %d values of %s, and must match one", path, len(values), object.GetName())
		default:
			return values[0] == wanted, nil
		}
	}, err
}

func splitOutsideBrackets(text string, separator rune) []string {
	var parts []string
	depth, start := 0, 0
	for i, r := range text {
		switch {
		case r == '[' || r == '{':
			depth++
		case r == ']' || r == '}':
			depth--
		case r == separator && depth == 0:
			parts, start = append(parts, text[start:i]), i+1
		}
	}
	return append(parts, text[start:])
}
