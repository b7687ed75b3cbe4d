package catalog

import (
	"cmp"
	"context"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"fletching/connectors"
	"fletching/feature"
)

// Unless a source says otherwise, live calls run its version query this often, or without one open it again.
const (
	versionRefresh = 5 * time.Second
	readRefresh    = time.Minute
)

// servedSources are the sources that a backend reaches by URL.
type servedSources struct {
	backends connectors.Backends
	lookouts connectors.Lookouts
	declared []feature.Source
	specs    []connectors.Spec
	// listings has a listing for each SQLite file that was found rather than declared.
	listings sync.Map
}

func (s *servedSources) declare(name string, spec connectors.Spec) error {
	backend, err := s.backends.For(spec.URL)
	if err != nil {
		return err
	}
	if backend.Open == nil {
		return feature.Errorf(feature.Invalid, "a %s url can only be written to; to read the data, give its path", backend.Name)
	}
	if spec.Query == "" {
		spec.Table = cmp.Or(spec.Table, name)
	}
	if backend.Check != nil {
		if err := backend.Check(spec); err != nil {
			return err
		}
	}
	source, err := servedSource(backend, name, spec)
	open := source.Open
	lookout := s.lookouts.Add(name, func(ctx context.Context) ([]string, error) {
		if backend.Columns != nil {
			names, err := backend.Columns(ctx, spec)
			return names, connectors.Scrub(err, spec.Secrets()...)
		}
		table, err := open(ctx)
		if err != nil {
			return nil, err
		}
		return table.Columns(), nil
	})
	source.Names, source.Open = lookout.Names, lookout.Open(open)
	s.declared, s.specs = append(s.declared, source), append(s.specs, spec)
	return err
}

func servedSource(backend connectors.Backend, name string, spec connectors.Spec) (feature.Source, error) {
	source, err := spec.Source()
	source.Name, source.Handle, source.Format = name, name, backend.Name
	if spec.Version != "" {
		source.Refresh = cmp.Or(source.Refresh, versionRefresh)
	}
	source.Refresh = cmp.Or(source.Refresh, readRefresh)
	source.Open = func(ctx context.Context) (feature.Table, error) {
		table, err := backend.Open(ctx, spec)
		return table, connectors.Scrub(err, spec.Secrets()...)
	}
	return source, err
}

// fileSources has one source for each table and view of an SQLite file, except those that are
// declared. A file that cannot be read gives one source, named after its handle, that says why.
func (s *servedSources) fileSources(ctx context.Context, handle, path string) (sources []feature.Source) {
	spec := connectors.Spec{URL: "sqlite://" + path}
	backend, tables, err := s.list(ctx, spec, path)
	if err != nil {
		return []feature.Source{{Name: handle, Handle: handle, Format: "sqlite", Open: func(context.Context) (feature.Table, error) { return nil, err }}}
	}
	for _, table := range tables {
		if spec.Table = table.Name; !s.declares(path, table.Name) {
			source, _ := servedSource(backend, table.Name, spec)
			source.Handle, source.Names = handle, func(context.Context) ([]string, error) { return table.Columns, table.Err }
			sources = append(sources, source)
		}
	}
	return sources
}

// list opens a file only if it has changed.
func (s *servedSources) list(ctx context.Context, spec connectors.Spec, path string) (connectors.Backend, []connectors.Listed, error) {
	backend, err := s.backends.For(spec.URL)
	if err != nil || backend.Tables == nil {
		return backend, nil, feature.Errorf(feature.Invalid, "%s is an SQLite database, and this program has no backend for those", connectors.Short(path))
	}
	file, err := connectors.Stat(path)
	if err != nil {
		return backend, nil, err
	}
	files := []connectors.File{file}
	// Opening a database makes an empty log.
	if log, err := connectors.Stat(resolver{}.resolve(path) + "-wal"); err == nil && log.Size() > 0 {
		files = append(files, log)
	}
	version, settled := connectors.Identity(files, ""), connectors.Unsettled(files) == 0
	kept, _ := s.listings.Load(path)
	last, _ := kept.(listing)
	if last.version == version {
		return backend, last.tables, nil
	}
	tables, err := backend.Tables(ctx, spec)
	if kept != nil && feature.CodeOf(err) == feature.Unavailable {
		// Only the requests that use the file wait for its writer.
		return backend, last.tables, nil
	}
	if !settled {
		version = ""
	}
	if err = cmp.Or(err, ctx.Err()); err == nil {
		s.listings.Store(path, listing{version, tables})
	}
	return backend, tables, err
}

// listing is the tables of a file. Its version is empty if the file may have changed unnoticed.
type listing struct {
	version string
	tables  []connectors.Listed
}

// declares reports whether a declared source stands for a table of a file, or has taken its name.
func (s *servedSources) declares(path, table string) bool {
	links := resolver{}
	for i, spec := range s.specs {
		declared, isFile := connectors.DatabaseFile(spec.URL)
		declared, _ = filepath.Abs(declared)
		if isFile && links.resolve(declared) == links.resolve(path) && slices.ContainsFunc([]string{spec.Table, s.declared[i].Name},
			func(name string) bool { return strings.EqualFold(name, table) }) {
			return true
		}
	}
	return false
}

// Warm starts to look at the remote sources in the background.
func (c *Catalog) Warm() { c.served.lookouts.Start() }

// Close stops looking at remote sources. The backends are their owner's to close, after this.
func (c *Catalog) Close() { c.served.lookouts.Close() }
