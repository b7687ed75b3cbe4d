// Package connectors turns files into tables. A backend implements [Format]; identity,
// parts, hive columns and type normalising are shared here.
package connectors

import (
	"encoding/json"
	"fmt"
	"time"

	"fletching/feature"
)

// Spec declares a source.
type Spec struct {
	// Path is a file, a folder of parts or a glob, here or at an http, https or s3 URL.
	Path string `json:"path,omitempty"`
	// URL is a database or a table format, in place of a path. Its scheme picks the [Backend].
	URL string `json:"url,omitempty"`
	// Connection is the handle of a DuckDB database, in place of a path.
	Connection string `json:"connection,omitempty"`
	// Table is a table or view of a database. The default is the source's name.
	Table string `json:"table,omitempty"`
	// Format names the reader, where the suffix does not.
	Format string `json:"format,omitempty"`
	// Member is the name of a file in a zip archive, or a glob for several.
	Member string `json:"member,omitempty"`
	// Sheet is the name of a sheet in a workbook.
	Sheet string `json:"sheet,omitempty"`
	// Records is the key, or keys between dots, of the array of rows in a JSON object.
	Records string `json:"records,omitempty"`
	// DocumentSuffixes are read as documents, whatever format they would otherwise name.
	DocumentSuffixes feature.NameList `json:"document_suffixes,omitempty"`

	Keys []string `json:"keys,omitempty"`
	Time string   `json:"time,omitempty"`
	// Created is the column with the time at which a row became known.
	Created string `json:"created,omitempty"`
	// RowID is the columns that the corrections of one row share.
	RowID feature.NameList `json:"row_id,omitempty"`
	// TTL is how long the latest row stays valid: a duration such as "90d", or a number for times that are numbers.
	TTL any `json:"ttl,omitempty"`
	// Timezone is the zone of the timestamps that have none.
	Timezone string `json:"timezone,omitempty"`
	// Refresh is how often live calls look for changes, such as "30s".
	Refresh string `json:"refresh,omitempty"`

	// Types gives columns a type by name, such as "string" or "decimal(12,2)".
	Types map[string]string `json:"types,omitempty"`

	// Delimiter separates the fields of a CSV file.
	Delimiter string `json:"delimiter,omitempty"`
	// Skip is the number of lines above the header.
	Skip *int `json:"skip,omitempty"`
	// Subheaders is the number of rows between the header and the data, such as one of units.
	Subheaders *int `json:"subheaders,omitempty"`
	// Footer is the number of rows below the table, not counting empty ones.
	Footer *int `json:"footer,omitempty"`
	// Totals is "keep" or "drop", for the rows that are labelled as totals.
	Totals string `json:"totals,omitempty"`
	// Nulls are further spellings of null.
	Nulls feature.NameList `json:"nulls,omitempty"`
	// Header is false for a file that starts with data.
	Header *bool `json:"header,omitempty"`
	// EmptyRows is "keep" or "drop", for the lines of a CSV file that hold no value.
	EmptyRows string `json:"empty_rows,omitempty"`
	// Spaces is "keep" for the spaces around unquoted text, which by default are dropped.
	Spaces string `json:"spaces,omitempty"`
	// Decimal is "." or ","; the other one then marks thousands.
	Decimal string `json:"decimal,omitempty"`
	// DateFormat is a strptime pattern, such as "%d/%m/%Y".
	DateFormat string `json:"date_format,omitempty"`
	// Encoding names the character set of a file that is not UTF-8.
	Encoding string `json:"encoding,omitempty"`

	RemoteSpec
	DatabaseSpec
	WarehouseSpec
}

// UnmarshalJSON refuses unknown fields.
func (s *Spec) UnmarshalJSON(data []byte) error {
	type plain Spec
	return feature.DecodeJSON(data, (*plain)(s))
}

// Source returns what a declaration says about the meaning of its rows.
func (s Spec) Source() (source feature.Source, err error) {
	source = feature.Source{Keys: s.Keys, Time: s.Time, Created: s.Created, RowID: s.RowID, Timezone: s.Timezone}
	if ttl := s.TTL; ttl != nil {
		if _, isText := ttl.(string); !isText {
			ttl = json.Number(fmt.Sprint(ttl))
		}
		if source.TTL, err = feature.ParseTolerance(ttl); err != nil {
			return source, feature.Errorf(feature.Invalid, "ttl %v", err)
		}
	}
	if s.Refresh != "" {
		if source.Refresh, err = feature.ParseDuration(s.Refresh); err != nil {
			return source, feature.Errorf(feature.Invalid, "refresh %v", err)
		}
		// Zero would ask for the default.
		source.Refresh = max(source.Refresh, time.Nanosecond)
	}
	if _, known := feature.ZoneNamed(s.Timezone); !known {
		return source, feature.Errorf(feature.Invalid, "timezone must be a zone such as UTC, Europe/Paris or +02:00, not %q", s.Timezone)
	}
	return source, nil
}

// reading keeps only what decides how the files are read.
func (s Spec) reading() Spec {
	s.Keys, s.Time, s.Created, s.RowID, s.TTL, s.Refresh = nil, "", "", nil, nil, ""
	s.RemoteSpec = RemoteSpec{}
	if len(s.Types) == 0 {
		s.Timezone = ""
	}
	return s
}

// ConnectionSpec declares a DuckDB database.
type ConnectionSpec struct {
	Path string `json:"path"`
	// Refresh is the default for its tables.
	Refresh string `json:"refresh,omitempty"`
}

// UnmarshalJSON refuses unknown fields.
func (s *ConnectionSpec) UnmarshalJSON(data []byte) error {
	type plain ConnectionSpec
	return feature.DecodeJSON(data, (*plain)(s))
}

// NullTokens are pyarrow's, and a spreadsheet's errors. In text files they are null in every column but one of text.
var NullTokens = []string{
	"", "#N/A", "#N/A N/A", "#NA", "-1.#IND", "-1.#QNAN", "-NaN", "-nan", "1.#IND", "1.#QNAN", "N/A", "NA", "NULL", "NaN", "n/a", "nan", "null",
	"#DIV/0!", "#VALUE!", "#REF!", "#NUM!", "#NAME?", "#NULL!",
}
