// Package connectors turns files into tables. A backend implements [Format]; identity,
// parts, hive columns and type normalising are shared here.
package connectors

import "fletching/feature"

// Spec declares a source.
type Spec struct {
	// Path is a file, a folder of parts or a glob.
	Path string `json:"path"`
	// Format names the reader, where the suffix does not.
	Format string   `json:"format,omitempty"`
	Keys   []string `json:"keys,omitempty"`
	Time   string   `json:"time,omitempty"`
	// Types gives columns a type by name, such as "string" or "decimal(12,2)".
	Types map[string]string `json:"types,omitempty"`

	// Delimiter separates the fields of a CSV file.
	Delimiter string `json:"delimiter,omitempty"`
	// Skip is the number of lines above the header.
	Skip *int `json:"skip,omitempty"`
	// Header is false for a file that starts with data.
	Header *bool `json:"header,omitempty"`
	// EmptyRows is "keep" or "drop", for the lines of a CSV file that hold no value.
	EmptyRows string `json:"empty_rows,omitempty"`
	// Decimal is "." or ","; the other one then marks thousands.
	Decimal string `json:"decimal,omitempty"`
	// DateFormat is a strptime pattern, such as "%d/%m/%Y".
	DateFormat string `json:"date_format,omitempty"`
	// Encoding names the character set of a file that is not UTF-8.
	Encoding string `json:"encoding,omitempty"`
}

// UnmarshalJSON refuses unknown fields.
func (s *Spec) UnmarshalJSON(data []byte) error {
	type plain Spec
	return feature.DecodeJSON(data, (*plain)(s))
}

// ConnectionSpec declares a DuckDB database.
type ConnectionSpec struct {
	Path string `json:"path"`
}

// UnmarshalJSON refuses unknown fields.
func (s *ConnectionSpec) UnmarshalJSON(data []byte) error {
	type plain ConnectionSpec
	return feature.DecodeJSON(data, (*plain)(s))
}
