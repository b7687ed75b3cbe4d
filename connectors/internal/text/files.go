package text

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"io"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/text/encoding/htmlindex"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"fletching/connectors"
	"fletching/feature"
	"fletching/internal/duck"
)

// memoryLimit is what DuckDB may hold for each thread, and once more.
const memoryLimit = 256 << 20

// ByteOrderMark starts the UTF-8 files of some Windows programs.
const ByteOrderMark = "\ufeff"

// File is a file of text.
type File struct {
	connectors.File
	// Encoding is empty for UTF-8.
	Encoding string
	// Mend rewrites text that DuckDB refuses or would misread. It runs only if the file is Untidy.
	Untidy bool
	Mend   func(to io.Writer, from io.Reader) error
}

// Read passes the file's text to use, as UTF-8 without a byte-order mark.
func (f File) Read(use func(io.Reader) error) error {
	var decoder transform.Transformer = transform.Nop
	if f.Encoding != "" {
		encoding, err := htmlindex.Get(strings.Replace(strings.ToLower(f.Encoding), "latin-", "latin", 1))
		if err != nil {
			return feature.Errorf(feature.Invalid, `unknown encoding %q; use a name such as "windows-1252", "utf-16" or "shift_jis"`, f.Encoding)
		}
		// Decoding UTF-8 would hide its faults.
		if encoding != unicode.UTF8 {
			decoder = unicode.BOMOverride(encoding.NewDecoder())
		}
	}
	opened, err := f.Open()
	if err != nil {
		return connectors.Blame(f.Path, err)
	}
	defer opened.Close()
	unpacked, err := connectors.Unpack(f.Path, opened)
	if err != nil {
		return connectors.Blame(f.Path, err)
	}
	defer unpacked.Close()
	text := bufio.NewReader(unpacked)
	start, err := text.Peek(len(ByteOrderMark))
	if string(start) == ByteOrderMark {
		_, err = text.Discard(len(start))
	}
	if err == nil || errors.Is(err, io.EOF) {
		err = use(transform.NewReader(text, decoder))
	}
	return connectors.Blame(f.Path, err)
}

// NotUTF8 reports text in another encoding.
func NotUTF8(path string) error {
	return feature.Errorf(feature.BadData, `%s is not UTF-8 text; set the source's encoding, such as "windows-1252" or "utf-16"`, connectors.Short(path))
}

func (f File) needsCopy() bool { return f.Encoding != "" || f.Untidy || connectors.Packed(f.Path) }

// needsStaging also holds for a path that DuckDB would take for a pattern.
func (f File) needsStaging() bool { return f.needsCopy() || strings.ContainsAny(f.Path, `*?[\`) }

// stage makes the file readable for DuckDB at another path.
func (f File) stage(path string) error {
	if !f.needsCopy() {
		return os.Symlink(f.Path, path)
	}
	return f.Read(func(text io.Reader) error {
		staged, err := os.Create(path)
		if err != nil {
			return err
		}
		if f.Untidy {
			err = f.Mend(staged, text)
		} else {
			_, err = io.Copy(staged, text)
		}
		return errors.Join(err, staged.Close())
	})
}

// Session is a database that can read some files and no others.
type Session struct {
	*duck.Database
	// Paths are where DuckDB finds each file.
	Paths []string
}

// ErrUntidy marks a complaint that [File.Mend] may cure.
var ErrUntidy = errors.New("untidy")

// Files are those of one source.
type Files struct {
	Pool *duck.Pool
	All  []File
	// Explain rewrites DuckDB's complaint about the contents of a file, or returns nil.
	Explain func(path, message string) error
}

// Use runs work in a new session, and explains DuckDB's errors. With 0 threads it has one for each core.
func (f Files) Use(ctx context.Context, threads int, work func(Session) error) error {
	paths := make([]string, len(f.All))
	for i, file := range f.All {
		paths[i] = file.Path
	}
	config := duck.Config{Files: paths, Threads: threads, Spill: slices.ContainsFunc(f.All, File.needsStaging)}
	config.Memory = memoryLimit * int64(1+runtime.GOMAXPROCS(0))
	db, err := f.Pool.Open(ctx, config)
	if err != nil {
		return err
	}
	defer db.Close()
	for i, file := range f.All {
		if file.needsStaging() {
			paths[i] = filepath.Join(db.SpillDir(), strconv.Itoa(i)+".txt")
			if err := cmp.Or(file.stage(paths[i]), ctx.Err()); err != nil {
				return err
			}
		}
	}
	return f.explain(work(Session{db, paths}), paths)
}

func (f Files) explain(err error, paths []string) error {
	fault, ok := errors.AsType[*duck.Error](err)
	if !ok {
		return err
	}
	culprit := max(0, slices.IndexFunc(paths, func(path string) bool { return strings.Contains(fault.Message, path) }))
	path := f.All[culprit].Path
	switch {
	case fault.Kind == "Out of Memory":
		return feature.Errorf(feature.Exhausted, "reading %s takes too much memory; ask for fewer columns", connectors.Short(path))
	case strings.Contains(fault.Message, "Invalid unicode"), strings.Contains(fault.Message, "invalid UTF-8"):
		return NotUTF8(path)
	case strings.Contains(fault.Message, "format specifier"):
		return feature.Errorf(feature.Invalid, "the date_format of %s is not valid: %s", connectors.Short(path), connectors.Clip(fault.Message))
	}
	if explained := f.Explain(path, fault.Message); explained != nil {
		return explained
	}
	return connectors.Blame(path, errors.New(fault.Message))
}
