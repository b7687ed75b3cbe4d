package catalog_test

import (
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/stretchr/testify/require"

	"fletching/connectors/catalog"
	"fletching/internal/buffers"
)

// BenchmarkColdCSV infers the types of a million rows and reads them.
func BenchmarkColdCSV(b *testing.B) {
	random, text := rand.New(rand.NewPCG(1, 1)), &strings.Builder{}
	text.WriteString("user_id,ts,amount,fee,qty\n")
	for i := range 1_000_000 {
		moment := time.UnixMilli(1.7e12 + 15_100*int64(i)).UTC().Format("2006-01-02 15:04:05.000000")
		fmt.Fprintf(text, "%d,%s,%v,%v,%d\n", random.IntN(1e5), moment, float64(random.IntN(2e4))/100, float64(random.IntN(300))/100, random.IntN(10))
	}
	path, mem := filepath.Join(b.TempDir(), "tx.csv"), &buffers.Pool{}
	require.NoError(b, os.WriteFile(path, []byte(text.String()), 0o600))
	b.SetBytes(int64(text.Len()))
	for b.Loop() {
		c, err := catalog.New(catalog.Options{Data: []string{path}, Duck: pool})
		require.NoError(b, err)
		table, err := openSource(b.Context(), c, "tx")
		require.NoError(b, err)
		require.NoError(b, table.Scan(mem, table.Columns()[1:])(b.Context(), func(arrow.RecordBatch) error { return nil }))
	}
}
