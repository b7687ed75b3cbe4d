package connectors

import (
	"compress/gzip"
	"io"
	"path/filepath"
	"strings"

	"github.com/klauspost/compress/zstd"
)

var unpackers = map[string]func(io.Reader) (io.ReadCloser, error){
	".gz": func(packed io.Reader) (io.ReadCloser, error) { return gzip.NewReader(packed) },
	".zst": func(packed io.Reader) (io.ReadCloser, error) {
		decoder, err := zstd.NewReader(packed, zstd.WithDecoderConcurrency(1))
		if err != nil {
			return nil, err
		}
		return decoder.IOReadCloser(), nil
	},
}

// Packed reports whether a path has the suffix of gzip or Zstandard.
func Packed(path string) bool { return unpackers[strings.ToLower(filepath.Ext(path))] != nil }

// Unpacked drops the suffix of a path that is [Packed].
func Unpacked(path string) string {
	if Packed(path) {
		return strings.TrimSuffix(path, filepath.Ext(path))
	}
	return path
}

// Unpack decompresses the contents of a path that is [Packed], and passes on those of any other.
func Unpack(path string, contents io.Reader) (io.ReadCloser, error) {
	if Packed(path) {
		return unpackers[strings.ToLower(filepath.Ext(path))](contents)
	}
	return io.NopCloser(contents), nil
}
