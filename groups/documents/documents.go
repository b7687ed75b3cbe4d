// Package documents holds the features that gather context for a prompt, each as one row of text.
package documents

import (
	"errors"
	"fmt"
	"maps"
	"path"
	"runtime/debug"
	"slices"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"

	tables "fletching/connectors/memory"
	"fletching/feature"
)

const maxBytes = 256 << 20

// Groups returns the family.
func Groups() []*feature.Group {
	folder := feature.Option{Name: "target_folder", Kind: feature.AnyValue, Refine: texts, Description: "A folder, or a list of them, under one that the server has opened"}
	return []*feature.Group{
		group("ConcatenatedFileContent", "The text of some files, in the order of their paths", concatenated,
			feature.Options{"target_folder": ".", "file_type": "md"},
			feature.Option{Name: "file_paths", Kind: feature.AnyValue, Refine: texts, Description: "The files, in place of target_folder"},
			folder,
			feature.Option{Name: "file_type", Kind: feature.AnyValue, Refine: texts, Default: "py", Description: "The suffix of the files in target_folder, or a list of suffixes"},
			feature.Option{Name: "disallowed_files", Kind: feature.AnyValue, Refine: texts, Default: []string{"__init__.py"}, Description: "Names of files to leave out"},
			feature.Option{Name: "separator", Kind: feature.AnyValue, Refine: anyText, Default: "\n\n", Description: "What stands between two files"},
			feature.Option{Name: "document_reader_class", Kind: feature.TextValue, Description: "A name of the document reader, as mloda asks for"}),
		group("ListDirectoryFeatureGroup", "The tree of an opened folder, less what is hidden or in .gitignore", tree, nil, folder),
		group("InstalledPackagesFeatureGroup", "The Go modules that the server is built of, one name==version a line", modules, nil),
	}
}

// group makes a feature whose text is gathered as the request is planned, and is known by that text.
func group(name, description string, gather func(*feature.Call) (string, error), example feature.Options, options ...feature.Option) *feature.Group {
	return &feature.Group{
		Name: name, Names: []string{name}, Version: "1", Description: description, Options: options,
		Examples: []feature.Example{{Name: name, Options: example}},
		Build: func(call *feature.Call) *feature.Column {
			if call.Files == nil && len(options) > 0 {
				return feature.Failed(feature.Errorf(feature.Denied, "the server has opened no folder to requests"))
			}
			text, err := gather(call)
			if err != nil {
				return feature.Failed(err)
			}
			table, err := oneCell(name, text)
			if err != nil {
				return feature.Failed(err)
			}
			return call.Generate(table, name)
		},
	}
}

func oneCell(name, text string) (feature.Table, error) {
	rows := array.NewRecordBuilder(memory.DefaultAllocator, arrow.NewSchema([]arrow.Field{{Name: name, Type: feature.Text}}, nil))
	// A file's name need not be UTF-8.
	rows.Field(0).(*array.StringBuilder).Append(strings.ToValidUTF8(text, "\uFFFD"))
	return tables.New(rows.NewRecordBatch())
}

func texts(value any) (any, error) {
	items, isList := value.([]any)
	if !isList {
		items = []any{value}
	}
	all := make([]string, len(items))
	for i, item := range items {
		if all[i], _ = item.(string); all[i] == "" {
			return nil, errors.New("must be text, or a list of texts")
		}
	}
	return all, nil
}

func anyText(value any) (any, error) {
	if _, isText := value.(string); !isText {
		return nil, errors.New("must be text")
	}
	return value, nil
}

func list(call *feature.Call, option string) []string {
	all, _ := call.Options[option].([]string)
	return all
}

func concatenated(call *feature.Call) (string, error) {
	if call.Has("file_paths") == call.Has("target_folder") {
		return "", feature.Errorf(feature.Invalid, "it needs either the option file_paths or target_folder")
	}
	if reader := call.Text("document_reader_class"); reader != "" && call.Files.Reader(reader) != "document" {
		return "", feature.Errorf(feature.Invalid, "document_reader_class %q is no reader of documents; leave it out", reader)
	}
	paths := slices.Clone(list(call, "file_paths"))
	for _, folder := range list(call, "target_folder") {
		root, files, err := call.Files.List(call.Context, folder, false)
		if err != nil {
			return "", err
		}
		for _, file := range files {
			if slices.ContainsFunc(list(call, "file_type"), func(suffix string) bool {
				return strings.HasSuffix(strings.ToLower(file), "."+strings.ToLower(strings.TrimPrefix(suffix, ".")))
			}) {
				paths = append(paths, path.Join(root, file))
			}
		}
	}
	paths = slices.DeleteFunc(paths, func(file string) bool { return slices.Contains(list(call, "disallowed_files"), path.Base(file)) })
	if slices.Sort(paths); len(paths) == 0 {
		return "", feature.Errorf(feature.NotFound, "no file is left to read; check file_type, which is %s, and disallowed_files", feature.List(list(call, "file_type")))
	}
	var all strings.Builder
	for i, file := range slices.Compact(paths) {
		text, err := call.Files.Text(call.Context, file)
		if err != nil {
			return "", err
		}
		if i > 0 {
			all.WriteString(call.Text("separator"))
		}
		if all.WriteString(text); all.Len() > maxBytes {
			return "", feature.Errorf(feature.Exhausted, "the files hold more than the limit of %d MiB; name fewer", maxBytes>>20)
		}
	}
	return all.String(), nil
}

// folder has its entries by name. A file's is nil.
type folder map[string]folder

func tree(call *feature.Call) (string, error) {
	var lines []string
	folders := list(call, "target_folder")
	if folders == nil {
		folders = []string{""}
	}
	for _, name := range folders {
		root, files, err := call.Files.List(call.Context, name, true)
		if err != nil {
			return "", err
		}
		top := folder{}
		for _, file := range files {
			top.add(file)
		}
		lines = top.draw(lines, root, "", 0)
	}
	return strings.Join(lines, "\n"), nil
}

func (f folder) add(file string) {
	name, below, nested := strings.Cut(file, "/")
	if !nested {
		f[name] = nil
		return
	}
	if f[name] == nil {
		f[name] = folder{}
	}
	f[name].add(below)
}

func (f folder) draw(lines []string, at, margin string, depth int) []string {
	for i, name := range slices.Sorted(maps.Keys(f)) {
		branch, below, kind := "├── ", "│   ", "dir"
		if i == len(f)-1 {
			branch, below = "└── ", "    "
		}
		if f[name] == nil {
			kind = "file"
		}
		lines = append(lines, fmt.Sprintf("%s%s%s (%s) (depth: %d)", margin, branch, path.Join(at, name), kind, depth))
		lines = f[name].draw(lines, path.Join(at, name), margin+below, depth+1)
	}
	return lines
}

func modules(*feature.Call) (string, error) {
	build, found := debug.ReadBuildInfo()
	if !found {
		return "", feature.Errorf(feature.NotFound, "this program was built without a list of its modules")
	}
	var lines strings.Builder
	for _, module := range build.Deps {
		fmt.Fprintf(&lines, "%s==%s\n", module.Path, module.Version)
	}
	return lines.String(), nil
}
