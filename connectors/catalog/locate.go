package catalog

import (
	"cmp"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/bmatcuk/doublestar/v4"

	"fletching/connectors"
	"fletching/feature"
)

// maxDepth ends a walk through folders that link to each other.
const maxDepth = 16

// locate lists the files of a source and chooses their format.
func (c *Catalog) locate(spec connectors.Spec) (at connectors.Location, err error) {
	at.Spec = spec
	if spec.Format != "" {
		at.Format, _ = c.formats.ByName(spec.Format)
	} else {
		at.Format, _ = c.formats.BySuffix(spec.Path)
	}
	info, err := os.Stat(spec.Path)
	switch {
	case err == nil && !info.IsDir():
		at.Paths = []string{spec.Path}
	case err == nil:
		at.Root = spec.Path
		at.Paths, err = walk(spec.Path, maxDepth)
		at.Paths = c.dataAmong(at.Paths, spec.Format, spec.Format != "")
		if _, err := os.Stat(filepath.Join(spec.Path, "_delta_log")); err == nil {
			return at, feature.Errorf(feature.BadData, "%s is a Delta table, whose files can hold deleted rows; export it as Parquet", connectors.Short(spec.Path))
		}
	case isGlob(spec.Path):
		if at.Root, at.Paths, err = glob(spec.Path); spec.Format == "" {
			at.Paths = c.dataAmong(at.Paths, "", true)
		}
	}
	if err != nil {
		return at, connectors.Blame(spec.Path, err)
	}
	if len(at.Paths) == 0 {
		return at, feature.Errorf(feature.NotFound, "there is no data file in %s; add one or correct the path", connectors.Short(spec.Path))
	}
	slices.SortFunc(at.Paths, naturalOrder)
	if spec.Format == "" {
		at.Format, err = c.formatOf(at)
	}
	return at, err
}

// unpacked drops the suffix of a compressed file.
func unpacked(path string) string {
	if suffix := filepath.Ext(path); slices.Contains([]string{".gz", ".zst", ".bz2", ".xz", ".zip"}, strings.ToLower(suffix)) {
		return strings.TrimSuffix(path, suffix)
	}
	return path
}

// dataAmong keeps the files with the suffix of the named format, or of any. Compressed ones
// that cannot be read are kept too, to be refused rather than missed. Where none fits, orAll keeps them all.
func (c *Catalog) dataAmong(paths []string, name string, orAll bool) []string {
	known := slices.DeleteFunc(slices.Clone(paths), func(path string) bool {
		format, found := c.formats.BySuffix(unpacked(path))
		return !found || name != "" && !strings.EqualFold(format.Name, name)
	})
	if len(known) == 0 && orAll {
		return paths
	}
	return known
}

func (c *Catalog) formatOf(at connectors.Location) (connectors.Format, error) {
	first, _ := c.formats.BySuffix(at.Paths[0])
	for _, path := range at.Paths {
		switch format, found := c.formats.BySuffix(path); {
		case !found && unpacked(path) != path:
			return first, feature.Errorf(feature.Invalid, "%s is compressed; unpack it first", connectors.Short(path))
		case !found:
			return first, feature.Errorf(feature.Invalid, "the suffix of %s names no format; declare it as a source with a format, one of %s",
				connectors.Short(path), feature.List(c.formats.Names()))
		case format.Name != first.Name:
			return first, feature.Errorf(feature.BadData, "%s holds both %s and %s files; name those of one source with a glob, such as *%s",
				connectors.Short(at.Spec.Path), first.Name, format.Name, filepath.Ext(at.Paths[0]))
		}
	}
	return first, nil
}

// hidden recognises what editors, office programs and Spark leave beside data.
func hidden(name string) bool {
	_, _, partition := connectors.HiveKey(name)
	return strings.IndexAny(name, ".~#") == 0 || strings.HasPrefix(name, "_") && !partition
}

// list returns the visible files and folders in a folder, following links.
func list(folder string) (files, folders []string, err error) {
	entries, err := os.ReadDir(folder)
	for _, entry := range entries {
		path, isDir := filepath.Join(folder, entry.Name()), entry.IsDir()
		if entry.Type()&fs.ModeSymlink != 0 {
			target, err := os.Stat(path)
			isDir = err == nil && target.IsDir()
		}
		switch {
		case hidden(entry.Name()):
		case isDir:
			folders = append(folders, path)
		default:
			files = append(files, path)
		}
	}
	return files, folders, err
}

func walk(folder string, depth int) ([]string, error) {
	if depth == 0 {
		return nil, feature.Errorf(feature.Exhausted, "%s lies more than %d folders deep; look for a link that makes a loop", connectors.Short(folder), maxDepth)
	}
	files, folders, err := list(folder)
	for i := 0; i < len(folders) && err == nil; i++ {
		var below []string
		below, err = walk(folders[i], depth-1)
		files = append(files, below...)
	}
	return files, err
}

func isGlob(path string) bool { return strings.ContainsAny(path, "*?[{") }

// glob matches a pattern below its longest prefix that exists, whose characters are taken as they are.
func glob(pattern string) (root string, paths []string, err error) {
	root = filepath.Dir(pattern)
	for isGlob(root) {
		if _, err := os.Stat(root); err == nil {
			break
		}
		root = filepath.Dir(root)
	}
	rest := strings.TrimPrefix(pattern[len(root):], "/")
	if !doublestar.ValidatePattern(rest) {
		return root, nil, feature.Errorf(feature.Invalid, "%s is neither a file nor a valid glob; check its brackets", connectors.Short(pattern))
	}
	err = doublestar.GlobWalk(os.DirFS(root), rest, func(match string, _ fs.DirEntry) error {
		// As in a shell, a hidden name matches only a pattern that spells out its first character.
		if !slices.ContainsFunc(strings.Split(match, "/"), func(name string) bool {
			return hidden(name) && !strings.Contains("/"+rest, "/"+name[:1])
		}) {
			paths = append(paths, filepath.Join(root, match))
		}
		return nil
	}, doublestar.WithFilesOnly(), doublestar.WithFailOnIOErrors())
	slices.Sort(paths)
	return root, slices.Compact(paths), err
}

// naturalOrder puts part-2 before part-10.
func naturalOrder(a, b string) int {
	const digits = "0123456789"
	for x, y := a, b; x != "" && y != ""; {
		if !isDigit(x[0]) || !isDigit(y[0]) {
			if x[0] != y[0] {
				return cmp.Compare(x[0], y[0])
			}
			x, y = x[1:], y[1:]
			continue
		}
		restX, restY := strings.TrimLeft(x, digits), strings.TrimLeft(y, digits)
		numberX, numberY := strings.TrimLeft(x[:len(x)-len(restX)], "0"), strings.TrimLeft(y[:len(y)-len(restY)], "0")
		if order := cmp.Or(cmp.Compare(len(numberX), len(numberY)), cmp.Compare(numberX, numberY)); order != 0 {
			return order
		}
		x, y = restX, restY
	}
	return cmp.Compare(a, b)
}

func isDigit(c byte) bool { return '0' <= c && c <= '9' }
