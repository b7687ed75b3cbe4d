package catalog

import (
	"cmp"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"fletching/connectors"
	"fletching/connectors/duckdb"
	"fletching/feature"
)

// partName fits the files that Spark, Dask, pyarrow and DuckDB write a table to.
var partName = regexp.MustCompile(`(?i)^(part[-_.]\d+\b.*|data_0\.[a-z]+)$`)

// checkData refuses a path that could never give a source.
func (c *Catalog) checkData(path string) error {
	info, err := os.Stat(path)
	if err == nil && (info.IsDir() || duckdb.IsDatabase(path)) {
		return nil
	}
	_, err = c.locate(connectors.Spec{Path: path})
	return err
}

// addData adds the sources that the data paths hold now, except for files that have a source already.
func (c *Catalog) addData(declared []entry) []entry {
	covered := map[string]bool{}
	links := resolver{}
	cover := func(e entry) (fresh bool) {
		at := e.location
		if len(at.Paths) == 0 {
			at.Paths = []string{at.Spec.Path}
		}
		root := cmp.Or(at.Root, filepath.Dir(at.Spec.Path))
		for _, path := range at.Paths {
			path = links.resolve(root) + strings.TrimPrefix(path, root)
			fresh, covered[path] = fresh || !covered[path], true
		}
		return fresh
	}
	for _, e := range declared {
		cover(e)
	}
	var found []entry
	for _, path := range c.data {
		for _, e := range c.discover(path) {
			if cover(e) {
				found = append(found, e)
			}
		}
	}
	taken := slices.Clone(declared)
	for _, table := range c.tables {
		// A database may share its name with a table, but a file would be ambiguous with it.
		if !slices.ContainsFunc(found, func(e entry) bool { return e.database && e.handle == table.name }) {
			taken = append(taken, entry{handle: table.name})
		}
	}
	separate(taken, found)
	return append(declared, found...)
}

// resolver spells folders without links, looking each up once.
type resolver map[string]string

func (r resolver) resolve(folder string) string {
	if r[folder] == "" {
		resolved, _ := filepath.EvalSymlinks(folder)
		r[folder] = cmp.Or(resolved, folder)
	}
	return r[folder]
}

func (c *Catalog) discover(path string) []entry {
	if info, err := os.Stat(path); err != nil || !info.IsDir() {
		return []entry{c.entryOf(path)}
	}
	files, folders, err := list(path)
	files = slices.DeleteFunc(files, func(file string) bool {
		_, known := c.formats.BySuffix(file)
		return !known && !duckdb.IsDatabase(file)
	})
	if err != nil || isOneTable(files, folders) {
		return []entry{c.entryOf(path)}
	}
	var found []entry
	for _, file := range files {
		found = append(found, c.entryOf(file))
	}
	for _, folder := range folders {
		if e := c.entryOf(folder); feature.CodeOf(e.err) != feature.NotFound {
			found = append(found, e)
		}
	}
	return found
}

// isOneTable tells a table that was written as a folder from a folder of tables.
func isOneTable(files, folders []string) bool {
	notPart := func(file string) bool { return !partName.MatchString(filepath.Base(file)) }
	notPartition := func(folder string) bool {
		_, _, ok := connectors.HiveKey(filepath.Base(folder))
		return !ok
	}
	return len(files)+len(folders) > 0 && !slices.ContainsFunc(files, notPart) && !slices.ContainsFunc(folders, notPartition)
}

func (c *Catalog) entryOf(path string) entry {
	e := entry{location: connectors.Location{Spec: connectors.Spec{Path: path}}, database: duckdb.IsDatabase(path)}
	if !e.database {
		e.location, e.err = c.locate(e.location.Spec)
		e.location.Undeclared = true
	}
	e.handle = filepath.Base(e.origin())
	if _, known := c.formats.BySuffix(e.handle); known || e.database {
		e.handle = connectors.Unpacked(e.handle)
		e.handle = strings.TrimSuffix(e.handle, filepath.Ext(e.handle))
	}
	return e
}

// origin is the file or folder that an entry is named after.
func (e entry) origin() string {
	if e.location.Root != "" {
		return e.location.Root
	}
	return e.location.Spec.Path
}

// separate renames every found entry whose handle another has too: with its suffix
// (tx_csv) or its folder (old_tx), whichever tells them apart, or else with a number.
func separate(declared, found []entry) {
	uses, clashes := map[string]int{}, map[string][]*entry{}
	var order []string
	for _, e := range slices.Concat(declared, found) {
		uses[e.handle]++
	}
	for i, e := range found {
		if uses[e.handle] > 1 {
			if clashes[e.handle] = append(clashes[e.handle], &found[i]); len(clashes[e.handle]) == 1 {
				order = append(order, e.handle)
			}
		}
	}
	for _, handle := range order {
		suffixes := map[string]int{}
		for _, e := range clashes[handle] {
			suffixes[filepath.Ext(e.origin())]++
		}
		for _, e := range clashes[handle] {
			name := filepath.Base(filepath.Dir(e.origin())) + "_" + handle
			if suffix := filepath.Ext(e.origin()); suffix != "" && suffixes[suffix] == 1 {
				name = handle + "_" + suffix[1:]
			}
			e.handle = name
			for n := 2; uses[e.handle] > 0; n++ {
				e.handle = name + "_" + strconv.Itoa(n)
			}
			uses[e.handle]++
		}
	}
}
