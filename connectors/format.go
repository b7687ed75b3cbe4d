package connectors

import (
	"context"
	"path/filepath"
	"slices"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/memory"

	"fletching/feature"
)

// Format is a kind of file. It is given the files unpacked.
type Format struct {
	Name string
	// Aliases are further names by which a request can pick it.
	Aliases []string
	// Suffixes are in lower case, with their dot.
	Suffixes []string
	// OnlyNamed formats are passed over in a folder that holds data, as a README is.
	OnlyNamed bool
	// Options names the reading options of a [Spec] that apply.
	Options []string
	// Version changes whenever the same file could give other rows. Volatile says that there is no such promise.
	Version  string
	Volatile bool
	// Sheets, if set, lists the tables of a file that can hold several.
	Sheets func(ctx context.Context, file File) ([]string, error)
	// Open reads the headers of one or more files, and no more. The reader is kept while they stay
	// unchanged, so it must hold nothing open. It may [Decline] them. [Typed] suits most formats.
	Open func(ctx context.Context, files []File, spec Spec) (Reader, error)
}

// Check refuses a format that could never read a file.
func (format Format) Check() error {
	if format.Name == "" || format.Open == nil {
		return feature.Errorf(feature.Invalid, "format %q needs a Name and an Open", format.Name)
	}
	for _, suffix := range format.Suffixes {
		if suffix != strings.ToLower(filepath.Ext(suffix)) {
			return feature.Errorf(feature.Invalid, `format %q has the suffix %q, which no file can have; write it like ".csv", in lower case`, format.Name, suffix)
		}
	}
	return nil
}

// Named reports whether a name is the format's, in any letter case.
func (format Format) Named(name string) bool {
	same := func(own string) bool { return strings.EqualFold(own, name) }
	return same(format.Name) || slices.ContainsFunc(format.Aliases, same)
}

// Takes reports whether a path has one of the format's suffixes, in any letter case and before any of compression.
func (format Format) Takes(path string) bool {
	return slices.Contains(format.Suffixes, strings.ToLower(filepath.Ext(Unpacked(path))))
}

// Decline is a reader's refusal of a file that has its suffix. Unless the reader was asked
// for by name, the next one with that suffix is tried.
func Decline(reader, path, reason string) error {
	return declined{feature.Errorf(feature.BadData, "the reader %s declines %s: %s", reader, Short(path), Clip(reason))}
}

type declined struct{ error }

func (d declined) Unwrap() error { return d.error }

// Reader reads the files of one source, for any number of goroutines. Columns go by
// name, and are null in the files that lack them.
type Reader interface {
	// Headers gives each file's column names, made [Distinct].
	Headers() [][]string
	Describe(ctx context.Context, columns []string) (Summary, error)
	// Scan reads the files in order. The types are those that Describe gave.
	Scan(mem memory.Allocator, columns []string, types []arrow.DataType) feature.Stream
}

// Summary describes some columns over all the files of a source.
type Summary struct {
	feature.Description
	// FileRows has the number of rows in each file.
	FileRows []int64
}

// Formats is a registry. The first format with a name or suffix is the one used.
type Formats []Format

// BySuffix finds the format of a file, whatever the letter case.
func (formats Formats) BySuffix(path string) (Format, bool) {
	return formats.find(func(format Format) bool { return format.Takes(path) })
}

// ByName finds a format, or says which there are.
func (formats Formats) ByName(name string) (Format, error) {
	format, found := formats.find(func(format Format) bool { return format.Named(name) })
	if !found {
		return format, feature.Unknown(feature.Invalid, "format", name, formats.Names())
	}
	return format, nil
}

// Names lists the formats.
func (formats Formats) Names() []string {
	names := make([]string, len(formats))
	for i, format := range formats {
		names[i] = format.Name
	}
	return names
}

func (formats Formats) find(fits func(Format) bool) (Format, bool) {
	if i := slices.IndexFunc(formats, fits); i >= 0 {
		return formats[i], true
	}
	return Format{}, false
}
