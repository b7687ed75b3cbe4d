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

// Format is a kind of file.
type Format struct {
	Name string
	// Suffixes are in lower case, with their dot.
	Suffixes []string
	// Unpacks says that it also reads files that are [Packed].
	Unpacks bool
	// Options names the reading options of a [Spec] that apply.
	Options []string
	// Open reads the headers of one or more files, and no more. The reader is kept while
	// they stay unchanged, so it must hold nothing open. [Typed] suits most formats.
	Open func(ctx context.Context, files []File, spec Spec) (Reader, error)
}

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
	suffix := strings.ToLower(filepath.Ext(Unpacked(path)))
	return formats.find(func(format Format) bool {
		return slices.Contains(format.Suffixes, suffix) && (format.Unpacks || !Packed(path))
	})
}

// ByName finds a format, or says which there are.
func (formats Formats) ByName(name string) (Format, error) {
	format, found := formats.find(func(format Format) bool { return strings.EqualFold(format.Name, name) })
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
