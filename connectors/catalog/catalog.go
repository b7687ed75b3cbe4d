// Package catalog finds the sources and connections that the operator has named.
package catalog

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"

	"fletching/connectors"
	"fletching/connectors/csv"
	"fletching/connectors/document"
	"fletching/connectors/duckdb"
	"fletching/connectors/internal/memo"
	"fletching/connectors/ipc"
	"fletching/connectors/json"
	"fletching/connectors/parquet"
	"fletching/connectors/web"
	"fletching/connectors/xlsx"
	"fletching/feature"
	"fletching/internal/duck"
)

// Builtin lists the formats that come with Fletching.
func Builtin() []connectors.Format {
	return []connectors.Format{parquet.Format(), ipc.Format(), csv.Format(), json.Format(), xlsx.Format(), document.Format()}
}

// Options say what a catalogue holds. Relative paths start at the working directory.
type Options struct {
	// Data are files, folders and globs whose sources are named after their stems.
	Data        []string
	Sources     map[string]connectors.Spec
	Connections map[string]connectors.ConnectionSpec
	// Duck is required. Its owner closes it after the last use of the catalogue.
	Duck *duck.Pool
	// Formats defaults to [Builtin].
	Formats []connectors.Format
	// Backends read the sources that have a URL.
	Backends connectors.Backends
	// Remotes are added to HTTP, which is built in.
	Remotes []connectors.Remote
	// Open are the folders and prefixes under which requests may name files.
	Open []connectors.OpenSpec
}

// Catalog gives each request its view of the data. It holds no file open.
type Catalog struct {
	formats  connectors.Formats
	remotes  []connectors.Remote
	data     []string
	declared []entry
	tables   []declaredTable
	// distant are the sources of remote files.
	distant   []feature.Source
	served    servedSources
	opened    opened
	opener    connectors.Opener
	databases *duckdb.Databases
	members   memo.Memo[map[string]connectors.File]
	sheets    memo.Memo[[]string]
}

// entry is a source of local files or a database, under its handle.
type entry struct {
	handle   string
	kind     kind
	location connectors.Location
	paths    []string
	// table tells it from the others that were found in the same file.
	table   string
	iceberg bool
	// err says why the files could not be listed.
	err error
}

type kind int

const (
	ofFiles kind = iota
	ofDuckDB
	ofSQLite
)

func kindOf(path string) kind {
	switch {
	case connectors.IsSQLite(path):
		return ofSQLite
	case duckdb.IsDatabase(path):
		return ofDuckDB
	}
	return ofFiles
}

// New checks the options. A declared file that is missing or broken fails only the requests that use it.
func New(options Options) (*Catalog, error) {
	c := &Catalog{formats: options.Formats, databases: duckdb.New(options.Duck), served: servedSources{backends: options.Backends}}
	if c.remotes, c.opened.Catalog = append(slices.Clip(options.Remotes), web.Remote()), c; c.formats == nil {
		c.formats = Builtin()
	}
	for _, name := range slices.Sorted(maps.Keys(options.Sources)) {
		if err := c.declare(name, options.Sources[name]); err != nil {
			return nil, fmt.Errorf("source %q: %w", name, err)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(options.Connections)) {
		if err := c.declareConnection(name, options.Connections[name]); err != nil {
			return nil, fmt.Errorf("connection %q: %w", name, err)
		}
	}
	for _, path := range options.Data {
		if err := c.addPath(path); err != nil {
			return nil, err
		}
	}
	for _, spec := range options.Open {
		if err := c.opened.add(spec); err != nil {
			return nil, fmt.Errorf("open: %w", err)
		}
	}
	if err := c.checkTables(); err != nil {
		return nil, err
	}
	return c, nil
}

func (c *Catalog) taken(name string) bool {
	return slices.ContainsFunc(c.declared, func(e entry) bool { return e.handle == name }) ||
		slices.ContainsFunc(slices.Concat(c.distant, c.served.declared), func(s feature.Source) bool { return s.Name == name })
}

func (c *Catalog) checkDeclared(name string, spec connectors.Spec) error {
	if name == "" || c.taken(name) {
		return feature.Errorf(feature.Invalid, "each source and connection needs a name of its own; rename it")
	}
	return spec.Validate()
}

func (c *Catalog) declare(name string, spec connectors.Spec) (err error) {
	if err := c.checkDeclared(name, spec); err != nil {
		return err
	}
	if _, isFile := c.remoteFor(spec.URL); isFile {
		spec.Path, spec.URL = spec.URL, ""
	}
	local := connectors.Scheme(spec.Path) == ""
	if local && (spec.Format == "" && connectors.IsSQLite(spec.Path) || strings.EqualFold(spec.Format, "sqlite")) {
		spec.URL, spec.Path, spec.Format = cmp.Or(spec.URL, "sqlite://"+spec.Path), "", ""
	}
	if spec.URL != "" {
		return c.served.declare(name, spec)
	}
	if local && !isIceberg(spec) && namesTable(spec) {
		return c.declareTable(name, spec)
	}
	if _, err := c.formats.ByName(spec.Format); err != nil && spec.Format != "" && (!local || !isIceberg(spec)) {
		return err
	}
	if !local {
		return c.declareRemote(name, spec, false)
	}
	spec.Path, err = filepath.Abs(spec.Path)
	c.declared = append(c.declared, entry{handle: name, location: connectors.Location{Spec: spec}})
	return err
}

func (c *Catalog) declareConnection(name string, connection connectors.ConnectionSpec) (err error) {
	e := entry{handle: name, kind: ofDuckDB, location: connectors.Location{Spec: connectors.Spec{Path: connection.Path, Refresh: connection.Refresh}}}
	if err := c.checkDeclared(name, e.location.Spec); err != nil {
		return err
	}
	if connectors.IsSQLite(connection.Path) {
		e.kind = ofSQLite
	}
	e.location.Spec.Path, err = filepath.Abs(connection.Path)
	c.declared = append(c.declared, e)
	return err
}

func (c *Catalog) addPath(path string) error {
	if connectors.Scheme(path) != "" {
		stem := c.remoteName(path)
		name := stem
		for n := 2; c.taken(name); n++ {
			name = stem + "_" + strconv.Itoa(n)
		}
		return c.declareRemote(name, connectors.Spec{Path: path}, true)
	}
	path, err := filepath.Abs(path)
	c.data = append(c.data, path)
	return cmp.Or(err, c.checkData(path))
}

// entries lists the declared files and databases, and those that the data paths hold now.
func (c *Catalog) entries(ctx context.Context) []entry {
	entries := slices.Clone(c.declared)
	for i, declared := range entries {
		if declared.kind == ofFiles {
			entries[i] = c.locate(declared.location)
			entries[i].handle = declared.handle
		}
	}
	return c.addData(ctx, entries)
}

// Snapshot lists the sources as they are now. It reaches no other machine, and opens a file
// only if that has changed and holds several tables.
func (c *Catalog) Snapshot(ctx context.Context) (feature.Snapshot, error) {
	snapshot := feature.Snapshot{InMemory: c.databases.InMemory(), Files: &c.opened}
	entries := c.entries(ctx)
	for _, e := range entries {
		switch e.kind {
		case ofFiles:
			snapshot.Sources = append(snapshot.Sources, c.source(e))
		case ofSQLite:
			snapshot.Sources = append(snapshot.Sources, c.served.fileSources(ctx, e.handle, e.location.Spec.Path)...)
		case ofDuckDB:
			connection := c.databases.Connect(e.handle, e.location.Spec.Path)
			snapshot.Connections = append(snapshot.Connections, connection)
			snapshot.Sources = append(snapshot.Sources, c.undeclaredTables(ctx, e, connection)...)
		}
	}
	for _, table := range c.tables {
		snapshot.Sources = append(snapshot.Sources, c.tableSource(table, entries))
	}
	snapshot.Sources = slices.Concat(snapshot.Sources, c.distant, c.served.declared)
	for i, source := range snapshot.Sources {
		snapshot.Sources[i].Open = once(source.Open)
	}
	slices.SortFunc(snapshot.Sources, func(a, b feature.Source) int {
		return cmp.Or(cmp.Compare(a.Name, b.Name), cmp.Compare(a.Handle, b.Handle))
	})
	slices.SortFunc(snapshot.Connections, func(a, b feature.Connection) int { return cmp.Compare(a.Handle(), b.Handle()) })
	return snapshot, ctx.Err()
}

func (c *Catalog) source(e entry) feature.Source {
	spec := e.location.Spec
	source, _ := spec.Source()
	source.Name, source.Handle, source.Format = e.handle, e.handle, c.likelyFormat(spec, append(slices.Clip(e.paths), spec.Path)[0])
	if e.iceberg {
		source.Format = "iceberg"
	}
	source.Open = func(ctx context.Context) (_ feature.Table, err error) {
		if e.iceberg {
			return c.openIceberg(ctx, spec)
		}
		at := e.location
		at.Files, err = make([]connectors.File, len(e.paths)), e.err
		for i := 0; i < len(e.paths) && err == nil; i++ {
			at.Files[i], err = connectors.Stat(e.paths[i])
		}
		if err != nil {
			return nil, err
		}
		return c.open(ctx, at)
	}
	return source
}

func (c *Catalog) openIceberg(ctx context.Context, spec connectors.Spec) (feature.Table, error) {
	backend, err := c.served.backends.For("iceberg://")
	if err != nil {
		return nil, feature.Errorf(feature.Invalid, "%s is an Iceberg table, and this program has no backend for those", connectors.Short(spec.Path))
	}
	spec.URL, spec.Path, spec.Format = "iceberg://"+spec.Path, "", ""
	return backend.Open(ctx, spec)
}

// once keeps the first outcome, unless that came from the caller giving up.
func once(open func(context.Context) (feature.Table, error)) func(context.Context) (feature.Table, error) {
	var (
		mu    sync.Mutex
		done  bool
		table feature.Table
		err   error
	)
	return func(ctx context.Context) (feature.Table, error) {
		mu.Lock()
		defer mu.Unlock()
		if !done {
			table, err = open(ctx)
			done = err == nil || ctx.Err() == nil
		}
		return table, err
	}
}
