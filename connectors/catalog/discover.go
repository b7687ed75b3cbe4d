package catalog

import (
	"cmp"
	"context"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/text/unicode/norm"

	"fletching/connectors"
	"fletching/feature"
)

// partName fits the files that Spark, Dask, pyarrow and DuckDB write a table to.
var partName = regexp.MustCompile(`(?i)^(part[-_.]\d+\b.*|data_0\.[a-z]+)$`)

// checkData refuses a path that could never give a source.
func (c *Catalog) checkData(path string) error {
	info, err := os.Stat(path)
	if err == nil && (info.IsDir() || kindOf(path) != ofFiles) {
		return nil
	}
	e := c.locate(connectors.Location{Spec: connectors.Spec{Path: path}, Undeclared: true})
	if e.err == nil && !e.iceberg && !slices.ContainsFunc(e.paths, connectors.IsZip) {
		_, e.err = c.formatsOf(e.location.Spec, e.paths)
	}
	return e.err
}

// addData adds the sources that the data paths hold now, except for files that have a source already.
func (c *Catalog) addData(ctx context.Context, declared []entry) []entry {
	covered := map[string]bool{}
	links := resolver{}
	cover := func(e entry) (fresh bool) {
		at, paths := e.location, e.paths
		if len(paths) == 0 {
			paths = []string{at.Spec.Path}
		}
		root := cmp.Or(at.Root, filepath.Dir(at.Spec.Path))
		for _, path := range paths {
			path = links.resolve(root) + strings.TrimPrefix(path, root)
			table := path + "\x00" + strings.ToLower(at.Spec.Sheet) + at.Spec.Member
			whole := path + "\x00"
			// A source that names one table of a file leaves the others to be found.
			fresh = fresh || !covered[table] && !covered[whole] && (table != whole || !covered[path])
			covered[path], covered[table] = true, true
		}
		return fresh
	}
	for _, e := range declared {
		cover(e)
	}
	var found []entry
	for _, path := range c.data {
		for _, e := range c.discover(path) {
			for _, e := range c.tablesIn(ctx, e) {
				if e.table != "" {
					e.handle += "." + norm.NFC.String(e.table)
				}
				if cover(e) {
					found = append(found, e)
				}
			}
		}
	}
	taken := slices.Clone(declared)
	for _, source := range slices.Concat(c.distant, c.served.declared) {
		if !slices.ContainsFunc(found, func(e entry) bool { return e.kind != ofFiles && e.handle == source.Name }) {
			taken = append(taken, entry{handle: source.Name})
		}
	}
	for _, table := range c.tables {
		// A database may share its name with a table, but a file would be ambiguous with it.
		if !slices.ContainsFunc(found, func(e entry) bool { return e.kind == ofDuckDB && e.handle == table.name }) {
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
		format, known := c.formats.BySuffix(file)
		return (!known || format.OnlyNamed) && !connectors.IsZip(file) && kindOf(file) == ofFiles
	})
	if err != nil || isOneTable(files, folders) || isIceberg(connectors.Spec{Path: path}) {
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

func isPart(file string) bool { return partName.MatchString(filepath.Base(file)) }

func isPartition(folder string) bool {
	_, _, ok := connectors.HiveKey(filepath.Base(folder))
	return ok
}

// isOneTable tells a table that was written as a folder from a folder of tables.
func isOneTable(files, folders []string) bool {
	notPart := func(file string) bool { return !isPart(file) }
	notPartition := func(folder string) bool { return !isPartition(folder) }
	return len(files)+len(folders) > 0 && !slices.ContainsFunc(files, notPart) && !slices.ContainsFunc(folders, notPartition)
}

func (c *Catalog) entryOf(path string) entry {
	e := entry{location: connectors.Location{Spec: connectors.Spec{Path: path}, Undeclared: true}, kind: kindOf(path)}
	if e.kind == ofFiles {
		e = c.locate(e.location)
	}
	if e.handle = c.stem(filepath.Base(e.origin())); e.kind != ofFiles {
		e.handle = strings.TrimSuffix(e.handle, filepath.Ext(e.handle))
	}
	return e
}

// stem drops the suffixes of a format and of compression from a file's name.
func (c *Catalog) stem(name string) string {
	if _, known := c.formats.BySuffix(inner(name)); known {
		name = strings.TrimSuffix(inner(name), filepath.Ext(inner(name)))
	} else if connectors.IsZip(name) {
		name = inner(name)
	}
	return norm.NFC.String(name)
}

func (e entry) suffix() string { return filepath.Ext(cmp.Or(e.location.Spec.Member, e.origin())) }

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
			suffixes[e.suffix()]++
		}
		for _, e := range clashes[handle] {
			name := filepath.Base(filepath.Dir(e.origin())) + "_" + handle
			if suffix := e.suffix(); suffix != "" && suffixes[suffix] == 1 {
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
