package catalog_test

import (
	"encoding/json"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"fletching/connectors"
	"fletching/connectors/catalog"
	"fletching/feature"
)

func specs(t *testing.T, text string) (sources map[string]connectors.Spec) {
	require.NoError(t, json.Unmarshal([]byte(text), &sources))
	return sources
}

func TestMeaningDoesNotChangeReading(t *testing.T) {
	t.Chdir(t.TempDir())
	write(t, "a.csv", "k\n1\n")
	snapshot, err := newCatalog(t, catalog.Options{Data: []string{"."}, Sources: specs(t, `{"plain": {"path": "a.csv", "ttl": 2.5},
		"rich": {"path": "a.csv", "created": "c", "row_id": "k", "ttl": "2d", "timezone": "Asia/Tokyo", "refresh": "1m"}}`)}).Snapshot(t.Context())
	require.NoError(t, err)
	require.Len(t, snapshot.Sources, 2)
	var identities []string
	for i, source := range snapshot.Sources {
		table, err := source.Open(t.Context())
		require.NoError(t, err)
		identities, snapshot.Sources[i].Open = append(identities, table.Identity()), nil
	}
	require.Equal(t, identities[0], identities[1])
	require.Equal(t, []feature.Source{
		{Name: "plain", Handle: "plain", Format: "csv", TTL: 2.5},
		{Name: "rich", Handle: "rich", Format: "csv", Created: "c", RowID: []string{"k"}, TTL: 48 * time.Hour, Timezone: "Asia/Tokyo", Refresh: time.Minute},
	}, snapshot.Sources)
}

func TestDeclaredTablesReplacePlainOnes(t *testing.T) {
	t.Chdir(t.TempDir())
	for _, path := range []string{"shop.duckdb", "found.duckdb", "_alone.duckdb"} {
		execute(t, filepath.Join(".", path), "CREATE TABLE users AS SELECT 1 AS a; CREATE TABLE orders AS SELECT 2 AS b")
	}
	c := newCatalog(t, catalog.Options{
		Data:        []string{"."},
		Connections: map[string]connectors.ConnectionSpec{"w": {Path: "shop.duckdb", Refresh: "5s"}},
		Sources: specs(t, `{"users": {"connection": "w"}, "bosses": {"connection": "w", "table": "main.Users", "refresh": "1s"},
			"sales": {"path": "found.duckdb", "table": "orders"}, "own": {"path": "_alone.duckdb", "table": "user"}}`),
	})
	snapshot, err := c.Snapshot(t.Context())
	require.NoError(t, err)
	var got []string
	for _, source := range snapshot.Sources {
		table, err := source.Open(t.Context())
		got = append(got, source.Handle+"."+source.Name+" "+source.Refresh.String()+" "+show(t, table, err))
	}
	want := []string{
		"w.bosses 1s a int32: 1", "w.orders 5s b int32: 2", `own.own…unknown table "user"; did you mean "users"`,
		"found.sales 0s b int32: 2", "found.users 0s a int32: 1", "w.users 5s a int32: 1",
	}
	require.Len(t, got, len(want), got)
	for i := range want {
		expect(t, want[i], got[i])
	}
}

func TestBadDeclarationsFailAtTheStart(t *testing.T) {
	for options, want := range map[string]string{
		`"path": "a.csv", "ttl": "soon"`:                              "ttl must be a duration",
		`"path": "a.csv", "ttl": -1`:                                  "not negative",
		`"path": "a.csv", "ttl": [1]`:                                 "ttl must be a duration",
		`"path": "a.csv", "refresh": "5"`:                             "refresh must be a duration",
		`"path": "a.csv", "timezone": "Mars/Base"`:                    "timezone must be a zone",
		`"path": "a.csv", "types": {"at": "timestamp[us, tz=Local]"}`: "unknown type",
		`"path": "a.csv", "timezone": "Local"`:                        "timezone must be a zone",
		`"path": "a.csv", "table": "t"`:                               "for DuckDB databases",
		`"path": "a.duckdb", "connection": "w"`:                       "only one",
		`"path": "a.duckdb", "delimiter": ";"`:                        "takes no delimiter",
		`"connection": "w"`:                                           `unknown connection "w"`,
	} {
		_, err := catalog.New(catalog.Options{Duck: pool, Sources: specs(t, `{"s": {`+options+`}}`)})
		require.ErrorContains(t, err, want, options)
	}
}
