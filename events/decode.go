package events

import (
	"bytes"
	"fmt"
	"reflect"

	jsonv2 "github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
)

// A replay spends most of its time here, so this uses the JSON decoder that reads
// its input only once.

// decoding spares the search for repeated names, which Encode never writes.
var decoding = jsontext.AllowDuplicateNames(true)

var typesByName = func() map[string]reflect.Type {
	types := map[string]reflect.Type{}
	for _, e := range All() {
		types[TypeOf(e)] = reflect.TypeOf(e)
	}
	return types
}()

// UnmarshalJSON reads each event as the type that it names.
func (l *List) UnmarshalJSON(data []byte) error {
	var stored []storedEvent
	err := jsonv2.Unmarshal(data, &stored, decoding)
	*l = listOf(stored)
	return err
}

func listOf(stored []storedEvent) List {
	list := make(List, len(stored))
	for i, e := range stored {
		list[i] = e.Event
	}
	return list
}

type storedEvent struct{ Event }

func (e *storedEvent) UnmarshalJSONFrom(from *jsontext.Decoder) error {
	if goType := leadingType(from.UnreadBuffer()); goType != nil {
		return e.decode(goType, from)
	}
	object, err := from.ReadValue()
	if err != nil {
		return err
	}
	var head struct {
		Type string `json:"type"`
	}
	if err := jsonv2.Unmarshal(object, &head, decoding); err != nil {
		return err
	}
	if goType, known := typesByName[head.Type]; known {
		return e.decode(goType, jsontext.NewDecoder(bytes.NewBuffer(object), decoding))
	}
	e.Event = Unknown{Type: head.Type, JSON: bytes.Clone(object)}
	return nil
}

// leadingType gives the type of the next event, if that starts as Encode writes it.
func leadingType(next []byte) reflect.Type {
	rest, leads := bytes.CutPrefix(bytes.TrimPrefix(next, []byte(",")), []byte(`{"type":"`))
	if !leads {
		return nil
	}
	name, _, _ := bytes.Cut(rest, []byte(`"`))
	return typesByName[string(name)]
}

func (e *storedEvent) decode(goType reflect.Type, from *jsontext.Decoder) error {
	value := reflect.New(goType)
	if err := jsonv2.UnmarshalDecode(from, value.Interface()); err != nil {
		return fmt.Errorf("event %s: %w", goType.Name(), err)
	}
	e.Event = value.Elem().Interface().(Event)
	return nil
}
