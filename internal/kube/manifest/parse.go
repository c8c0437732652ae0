package manifest

import (
	"bytes"
	"cmp"
	"errors"
	"io"
	"regexp"

	"github.com/go-json-experiment/json/jsontext"
)

var quotedFirstKey = regexp.MustCompile(`^\s*\{\s*"`)

// parse tries JSON first, as kubectl does: YAML in flow style starts alike.
func parse(text []byte) values {
	if !bytes.HasPrefix(bytes.TrimSpace(text), []byte("{")) {
		return parseYAML(text)
	}
	if isJSON(text) {
		return parseJSON(text)
	}
	return func(yield func(*value, error) bool) {
		for root, err := range parseYAML(text) {
			if err != nil && quotedFirstKey.Match(text) {
				err = cmp.Or(errorIn(parseJSON(text)), err)
			}
			if !yield(root, err) {
				return
			}
		}
	}
}

func isJSON(text []byte) bool {
	decoder := jsontext.NewDecoder(bytes.NewBuffer(text), lenient)
	for {
		if _, err := decoder.ReadValue(); err != nil {
			return errors.Is(err, io.EOF)
		}
	}
}

func errorIn(roots values) error {
	for _, err := range roots {
		if err != nil {
			return err
		}
	}
	return nil
}
