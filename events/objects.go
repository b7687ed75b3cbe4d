package events

import (
	"bytes"
	"encoding/json"

	"fletching/internal/jsonscan"
)

// objects reads the cells that hold JSON objects, and the values within them.
type objects struct {
	respeller
	inner respeller
	plain []byte
}

// read appends a cell's object to out, and reports whether it is one. Null is an empty object.
func (o *objects) read(cell []byte) bool {
	if cell = bytes.TrimSpace(cell); jsonscan.Is(cell, 0, '"') {
		var length int
		if o.plain, length = appendUnquoted(o.plain[:0], cell); length != len(cell) {
			return false
		}
		cell = bytes.TrimSpace(o.plain)
	}
	if isNull(cell) {
		cell = []byte("{}")
	} else if cell[0] == '[' {
		cell = fromPairs(cell)
	}
	return jsonscan.Is(cell, 0, '{') && o.respell(cell)
}

// fromPairs returns a list of keys and values as an object, or nil. Maps have that form, and so do
// Firebase's parameters, each of whose values is an object with one member that is not null.
func fromPairs(list []byte) []byte {
	var pairs []struct {
		Key   *string
		Value json.RawMessage
	}
	if json.Unmarshal(list, &pairs) != nil {
		return nil
	}
	object := map[string]json.RawMessage{}
	for _, pair := range pairs {
		if pair.Key == nil {
			return nil
		}
		var typed map[string]json.RawMessage
		if object[*pair.Key] = pair.Value; json.Unmarshal(pair.Value, &typed) != nil {
			continue
		}
		for _, kind := range []string{"float_value", "double_value", "int_value", "string_value"} {
			if value, has := typed[kind]; has && (string(value) != "null" || jsonscan.Is(object[*pair.Key], 0, '{')) {
				object[*pair.Key] = value
			}
		}
	}
	text, _ := json.Marshal(object)
	return text
}

// find returns the JSON at a path in the object that was read last, or nil. A path leads through strings that hold objects.
func (o *objects) find(path [][]byte) []byte {
	value := o.member(path[0])
	for _, key := range path[1:] {
		if jsonscan.Is(value, 0, '"') {
			o.plain, _ = appendUnquoted(o.plain[:0], value)
		} else {
			o.plain = append(o.plain[:0], value...)
		}
		if o.inner.out = o.inner.out[:0]; !jsonscan.Is(bytes.TrimSpace(o.plain), 0, '{') || !o.inner.respell(o.plain) {
			return nil
		}
		value = o.inner.member(key)
	}
	return value
}
