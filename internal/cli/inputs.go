package cli

import (
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"github.com/bmatcuk/doublestar/v4"

	"fletching/config"
)

// inputsOf returns the files, folders and globs that a configuration names.
func inputsOf(settings config.Config) []string {
	paths := slices.Clone(settings.Data)
	for _, source := range settings.Sources {
		paths = append(paths, source.Path)
	}
	for _, connection := range settings.Connections {
		paths = append(paths, connection.Path)
	}
	return paths
}

// spareInputs refuses an output that exists and lies among the inputs, by any name or link.
func spareInputs(output string, inputs []string) error {
	places := enclosing(output)
	if len(places) == 0 || !places[0].Mode().IsRegular() {
		return nil
	}
	for _, input := range inputs {
		matches, _ := doublestar.FilepathGlob(input)
		if input != "" && slices.ContainsFunc(append(matches, input), func(path string) bool { return reaches(path, places) }) {
			return fmt.Errorf("%s is among this command's inputs (%s), so it is not overwritten; choose another --output", output, input)
		}
	}
	return nil
}

// enclosing returns a file and the folders that it really lies in, or nothing if it does not exist.
func enclosing(path string) (places []fs.FileInfo) {
	path, err := filepath.Abs(path)
	if err == nil {
		path, err = filepath.EvalSymlinks(path)
	}
	for last := ""; err == nil && path != last; last, path = path, filepath.Dir(path) {
		if info, err := os.Stat(path); err == nil {
			places = append(places, info)
		}
	}
	return places
}

// reaches reports whether root, or anything under it, is one of the places or a link to one.
func reaches(root string, places []fs.FileInfo) (found bool) {
	if resolved, err := filepath.EvalSymlinks(root); err == nil {
		root = resolved
	}
	_ = filepath.WalkDir(root, func(path string, _ fs.DirEntry, _ error) error {
		info, err := os.Stat(path)
		if found = err == nil && slices.ContainsFunc(places, func(place fs.FileInfo) bool { return os.SameFile(place, info) }); found {
			return fs.SkipAll
		}
		return nil
	})
	return found
}
