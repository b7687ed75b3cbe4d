package feature

import (
	"bytes"
	"crypto/sha256"
	"encoding/binary"
	"encoding/hex"
	"math"
	"reflect"
	"slices"
)

// Fingerprint hashes plain data, at any depth. Types count, so 1, 1.0 and "1" differ, and so does the
// order of a list, but not that of a map. It can change between releases, so users' data never holds one as a key.
func Fingerprint(parts ...any) string {
	digest := sha256.Sum256(appendValue(make([]byte, 0, 512), reflect.ValueOf(parts)))
	return hex.EncodeToString(digest[:16])
}

func appendValue(to []byte, v reflect.Value) []byte {
	switch kind := v.Kind(); {
	case kind == reflect.String:
		return appendText(to, v.String())
	case kind == reflect.Bool && v.Bool():
		return append(to, 1)
	case v.CanInt():
		return binary.AppendVarint(to, v.Int())
	case v.CanUint():
		return binary.AppendUvarint(to, v.Uint())
	case v.CanFloat():
		return binary.AppendUvarint(to, math.Float64bits(v.Float()))
	case kind == reflect.Struct:
		for i := range v.NumField() { //nolint:modernize // Fields also describes each one, which costs more than all the rest.
			to = appendValue(to, v.Field(i))
		}
		return to
	case kind == reflect.Slice || kind == reflect.Array:
		to = binary.AppendUvarint(to, uint64(v.Len()))
		for i := range v.Len() {
			to = appendValue(to, v.Index(i))
		}
		return to
	case kind == reflect.Map:
		entries := make([][]byte, 0, v.Len())
		for key, value := range v.Seq2() {
			entries = append(entries, appendValue(appendValue(nil, key), value))
		}
		slices.SortFunc(entries, bytes.Compare)
		return append(binary.AppendUvarint(to, uint64(len(entries))), bytes.Join(entries, nil)...)
	case v.IsZero():
		return append(to, 0)
	case kind == reflect.Interface || kind == reflect.Pointer:
		return appendValue(appendText(to, v.Elem().Type().String()), v.Elem())
	}
	panic("a " + v.Type().String() + " is not plain data, so it has no fingerprint")
}

func appendText(to []byte, text string) []byte {
	return append(binary.AppendUvarint(to, uint64(len(text))), text...)
}
