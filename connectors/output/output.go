// Package output writes a result to a file or a database: all of it, or nothing.
package output

import (
	"cmp"
	"context"
	"errors"
	"io"
	"path/filepath"
	"slices"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"

	"fletching/connectors"
	"fletching/feature"
	"fletching/internal/tabular"
)

// Target is a checked destination.
type Target struct {
	// spec has a Path only for a local file.
	spec  connectors.Spec
	modes []connectors.WriteMode
	// Encode writes a file's contents, and is nil for a database.
	Encode tabular.Writer
}

var schemeOfSuffix = map[string]string{".duckdb": "duckdb", ".ddb": "duckdb", ".sqlite": "sqlite", ".sqlite3": "sqlite"}

// holdTables are the schemes that a URL alone is not enough for.
var holdTables = []string{"postgres", "postgresql", "mysql", "mariadb", "sqlite", "duckdb", "bigquery"}

// IsName tells the name of a destination from a path or URL.
func IsName(text string) bool { return text != "" && !strings.ContainsAny(text, `./\:`) }

// Named checks a destination that the operator has named.
func Named(name string, destination connectors.Destination) (*Target, error) {
	if !IsName(name) {
		return nil, feature.Errorf(feature.Invalid, `its name would be taken for a path; leave out . / \ and :`)
	}
	return newTarget(destination, name)
}

// New checks a destination. It does no I/O.
func New(destination connectors.Destination) (*Target, error) { return newTarget(destination, "") }

func newTarget(destination connectors.Destination, defaultTable string) (t *Target, err error) {
	t = &Target{spec: destination.Spec()}
	for _, name := range destination.Mode {
		mode, err := connectors.ParseWriteMode(name)
		if err != nil {
			return nil, err
		}
		t.modes = append(t.modes, mode)
	}
	if t.modes == nil {
		t.modes = []connectors.WriteMode{connectors.Create}
	}
	spec := &t.spec
	switch scheme := schemeOfSuffix[strings.ToLower(filepath.Ext(spec.Path))]; {
	case (spec.Path == "") == (spec.URL == ""), spec.URL != "" && !strings.Contains(spec.URL, "://"):
		return nil, feature.Errorf(feature.Invalid, "it needs the path of a file or the url of a database, and only one of them")
	case strings.Contains(spec.Path, "://"):
		spec.Path, spec.URL = "", spec.Path
	case scheme != "" && spec.Format == "":
		spec.Path, spec.URL = "", scheme+"://"+spec.Path
	}
	if spec.URL != "" && t.Kind() != "s3" {
		if spec.Table = cmp.Or(spec.Table, defaultTable); spec.Table == "" && slices.Contains(holdTables, t.Kind()) {
			return nil, feature.Errorf(feature.Invalid, "writing to %s needs the name of a table", t.Kind())
		}
		return t, nil
	}
	switch {
	case spec.Table != "":
		return nil, feature.Errorf(feature.Invalid, "a file has no table; for a database, use a url or the suffix .duckdb or .sqlite")
	case slices.Contains(t.modes, connectors.Append):
		return nil, feature.Errorf(feature.Invalid, "a file cannot be appended to; write another beside it, and read their folder as one source")
	}
	t.Encode, err = tabular.For(cmp.Or(spec.Path, spec.URL), spec.Format)
	return t, err
}

// Kind is "file", or the scheme of the URL.
func (t *Target) Kind() string { return cmp.Or(connectors.Scheme(t.spec.URL), "file") }

// Modes lists the modes that are allowed, the default first.
func (t *Target) Modes() []connectors.WriteMode { return t.modes }

// Mode returns the mode of a write that asks for one, or for none.
func (t *Target) Mode(asked string) (connectors.WriteMode, error) {
	mode, err := connectors.ParseWriteMode(cmp.Or(asked, string(t.modes[0])))
	if err == nil && !slices.Contains(t.modes, mode) {
		err = feature.Errorf(feature.Denied, "this destination allows the modes %v; to allow %s, add it to the destination's mode in the configuration", t.modes, mode)
	}
	return mode, err
}

// Write stores all the rows, and counts them. After an error the target is as it was.
func (t *Target) Write(ctx context.Context, backends connectors.Backends, mode connectors.WriteMode, schema *arrow.Schema, rows feature.Stream) (int64, error) {
	var taken tally
	var err error
	if rows = taken.of(rows); t.spec.URL == "" {
		err = writeFile(ctx, t.spec.Path, mode, func(out io.Writer) error { return t.Encode(ctx, out, schema, rows) })
	} else {
		var backend connectors.Backend
		if backend, err = t.writer(backends); err == nil {
			err = t.explain(ctx, backend, backend.Write(ctx, t.spec, mode, schema, rows))
		}
	}
	return taken.rows, cmp.Or(taken.err, err)
}

// tally has the rows that a stream gave, and its own error, which a library may wrap as one of its own.
type tally struct {
	rows int64
	err  error
}

func (t *tally) of(rows feature.Stream) feature.Stream {
	return func(ctx context.Context, emit func(arrow.RecordBatch) error) error {
		var refused error
		t.rows = 0
		err := rows(ctx, func(batch arrow.RecordBatch) error {
			t.rows += batch.NumRows()
			refused = emit(batch)
			return refused
		})
		if refused == nil && ctx.Err() == nil {
			t.err = err
		}
		return cmp.Or(err, ctx.Err())
	}
}

func (t *Target) writer(backends connectors.Backends) (connectors.Backend, error) {
	return slices.DeleteFunc(slices.Clone(backends), func(backend connectors.Backend) bool { return backend.Write == nil }).For(t.spec.URL)
}

// explain takes the credentials out of a backend's error.
func (t *Target) explain(ctx context.Context, backend connectors.Backend, err error) error {
	err = connectors.Scrub(err, append(t.spec.Secrets(), t.spec.BigQuery.Token)...)
	if _, explained := errors.AsType[*feature.Error](err); err == nil || explained || ctx.Err() != nil {
		return err
	}
	// Unwrapped, so that a server that hangs up is never taken for the closed pipe of standard output.
	return feature.Errorf(feature.Internal, "cannot write to %s: %v", backend.Name, err)
}
