package catalog_test

import (
	"compress/gzip"
	"io"
	"path/filepath"
	"strings"
	"testing"

	"github.com/klauspost/compress/zstd"
	"github.com/stretchr/testify/require"

	"fletching/connectors/catalog"
)

func TestCompressedText(t *testing.T) {
	for name, text := range map[string]string{
		"t.csv.gz":    "\ufeffa,b\n1,x\n2,y\n",
		"t.TSV.ZST":   "a\tb\n1\tx\n2\ty\n",
		"t.jsonl.zst": `{"a": 1, "b": "x"}` + "\n" + `{"a": 2, "b": "y"}`,
		"t.json.gz":   `[{"a": 1, "b": "x"}, {"a": 2, "b": "y"}]`,
	} {
		var packed strings.Builder
		var packer io.WriteCloser = gzip.NewWriter(&packed)
		if !strings.HasSuffix(name, ".gz") {
			packer, _ = zstd.NewWriter(&packed)
		}
		_, err := io.WriteString(packer, text)
		require.NoError(t, err)
		require.NoError(t, packer.Close())
		for contents, want := range map[string]string{
			packed.String():                  "a int64: 1|2; b utf8: x|y",
			packed.String()[:packed.Len()-5]: "bad_data: …" + name,
			text:                             "bad_data: …" + name,
		} {
			folder := filepath.Dir(write(t, filepath.Join(t.TempDir(), name), contents))
			table, err := openSource(t.Context(), newCatalog(t, catalog.Options{Data: []string{folder}}), "t")
			expect(t, want, show(t, table, err))
		}
	}
}
