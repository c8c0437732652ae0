package manifest

import "slices"

// Document decodes one YAML or JSON document that is not a Kubernetes object,
// such as a configuration or a request, as strictly as a manifest. What it does
// not mention stays as it is in target.
func Document[T any](data []byte, target *T) error {
	if len(data) > MaxBytes {
		return tooLarge("the document", len(data))
	}
	text, err := plainText(data)
	if err != nil {
		return err
	}
	roots, err := parse(text)
	if err != nil {
		return err
	}
	switch roots = slices.DeleteFunc(roots, func(v *value) bool { return v.kind == nullValue }); {
	case len(roots) == 0:
		return nil
	case len(roots) > 1:
		return refuseLine(roots[1].line, "expected one document, found %d", len(roots))
	case roots[0].kind != mapValue:
		return refuseLine(roots[0].line, "expected an object, found %s", roots[0].kind)
	}
	return decode(roots[0], target)
}
