package config

import (
	"math"
	"strconv"
	"strings"
	"unicode"

	"fletching/feature"
)

// Bytes is an amount of memory, written like "2GB" or "512MiB".
type Bytes int64

var byteUnits = map[string]float64{
	"": 1, "b": 1,
	"kb": 1e3, "mb": 1e6, "gb": 1e9, "tb": 1e12,
	"kib": 1 << 10, "mib": 1 << 20, "gib": 1 << 30, "tib": 1 << 40,
}

// UnmarshalText implements encoding.TextUnmarshaler.
func (b *Bytes) UnmarshalText(text []byte) error {
	digits := strings.TrimRightFunc(string(text), unicode.IsLetter)
	count, err := strconv.ParseFloat(strings.TrimSpace(digits), 64)
	unit, known := byteUnits[strings.ToLower(string(text[len(digits):]))]
	if size := count * unit; err == nil && known && size >= 0 && size < math.MaxInt64 {
		*b = Bytes(size)
		return nil
	}
	return feature.Errorf(feature.Invalid, "%q is not an amount of memory; write it like 2GB or 512MiB", text)
}

// MarshalText implements encoding.TextMarshaler.
func (b Bytes) MarshalText() ([]byte, error) {
	return strconv.AppendInt(nil, int64(b), 10), nil
}
