package events

import (
	"bytes"
	"fmt"
	"reflect"

	jsonv2 "github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
)

var typesByName = func() map[string]reflect.Type {
	types := map[string]reflect.Type{}
	for _, e := range All() {
		types[TypeOf(e)] = reflect.TypeOf(e)
	}
	return types
}()

// UnmarshalJSONFrom reads each event as the type that it names.
func (l *List) UnmarshalJSONFrom(from *jsontext.Decoder) error {
	var stored []storedEvent
	err := jsonv2.UnmarshalDecode(from, &stored)
	*l = make(List, len(stored))
	for i, e := range stored {
		(*l)[i] = e.Event
	}
	return err
}

// UnmarshalJSON is for encoding/json.
func (l *List) UnmarshalJSON(data []byte) error { return jsonv2.Unmarshal(data, l) }

type storedEvent struct{ Event }

func (e *storedEvent) UnmarshalJSON(object []byte) (err error) {
	e.Event, err = decodeEvent(object)
	return err
}

func decodeEvent(object []byte) (Event, error) {
	var head struct {
		Type string `json:"type"`
	}
	if err := jsonv2.Unmarshal(object, &head); err != nil {
		return nil, err
	}
	goType, known := typesByName[head.Type]
	if !known {
		return Unknown{Type: head.Type, JSON: bytes.Clone(object)}, nil
	}
	value := reflect.New(goType)
	if err := jsonv2.Unmarshal(object, value.Interface()); err != nil {
		return nil, fmt.Errorf("event %s: %w", head.Type, err)
	}
	return value.Elem().Interface().(Event), nil
}
