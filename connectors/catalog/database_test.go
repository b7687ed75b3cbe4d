package catalog_test

import (
	"bufio"
	"database/sql"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	_ "github.com/duckdb/duckdb-go/v2"
	"github.com/stretchr/testify/require"

	"fletching/connectors/catalog"
	"fletching/connectors/connectortest"
	"fletching/feature"
	"fletching/internal/duck"
)

func execute(t *testing.T, path, statements string) string {
	t.Helper()
	db, err := sql.Open("duckdb", path)
	require.NoError(t, err)
	defer db.Close()
	_, err = db.Exec(statements)
	require.NoError(t, err)
	return path
}

const holdVariable = "FLETCHING_TEST_HOLD_DATABASE"

// holdDatabase is another process that adds a row, and keeps its lock until its input ends. It leaves the row in the log.
func holdDatabase(path string) {
	db, err := sql.Open("duckdb", path)
	if err == nil {
		_, err = db.Exec("INSERT INTO t VALUES (2)")
	}
	fmt.Println(err)
	_, _ = io.Copy(io.Discard, os.Stdin)
}

func TestAnotherProcessWritesBetweenRequests(t *testing.T) {
	folder := t.TempDir()
	path := execute(t, filepath.Join(folder, "shop.db"), "CREATE TABLE t AS SELECT 1 AS a")
	write(t, filepath.Join(folder, "other.csv"), "b\n5\n")
	c := newCatalog(t, catalog.Options{Data: []string{folder}})
	read := func(name string) string {
		table, err := openSource(t.Context(), c, name)
		return show(t, table, err)
	}
	expect(t, "a int32: 1", read("t"))

	writer := exec.Command(os.Args[0])
	writer.Env = append(os.Environ(), holdVariable+"="+path)
	input, err := writer.StdinPipe()
	require.NoError(t, err)
	output, err := writer.StdoutPipe()
	require.NoError(t, err)
	require.NoError(t, writer.Start())
	outcome, _ := bufio.NewReader(output).ReadString('\n')
	require.Equal(t, "<nil>\n", outcome)
	expect(t, "denied: …shop.db is locked", read("shop"))
	expect(t, "b int64: 5", read("other"))

	require.NoError(t, input.Close())
	require.NoError(t, writer.Wait())
	require.FileExists(t, path+".wal")
	expect(t, "a int32: 1|2", read("t"))
}

func TestDatabaseTablesAndViews(t *testing.T) {
	folder := t.TempDir()
	outside := write(t, filepath.Join(t.TempDir(), "outside.csv"), "a\n1\n")
	path := execute(t, filepath.Join(folder, "shop.duckdb"), `
		CREATE TYPE mood AS ENUM ('sad', 'glad');
		CREATE TABLE kinds AS SELECT -12345678901234567890123::HUGEINT AS huge, 'glad'::mood AS mood,
			'00112233-4455-6677-8899-aabbccddeeff'::UUID AS id, '2024-01-01 12:00:00+02'::TIMESTAMPTZ AS "at", ['sad'::mood] AS moods;
		CREATE TABLE vast AS SELECT 170141183460469231731687303715884105727::HUGEINT AS a;
		CREATE SCHEMA other; CREATE TABLE other.big AS SELECT range AS n FROM range(400000);
		CREATE VIEW sums AS SELECT n % 70000 AS k, min(n) AS least FROM other.big GROUP BY k;
		CREATE VIEW ranked AS SELECT n FROM other.big WHERE n < 3 ORDER BY n DESC;
		CREATE VIEW leak AS FROM read_csv(`+duck.Quote(outside)+`)`)
	c := newCatalog(t, catalog.Options{Data: []string{path}})
	for name, want := range map[string]string{
		"kinds": `huge decimal(38, 0): -12345678901234567890123; mood utf8: glad; id utf8: 00112233-4455-6677-8899-aabbccddeeff; ` +
			`at timestamp[us, tz=UTC]: 2024-01-01T10:00:00Z; moods list<item: utf8, nullable>: ["sad"]`,
		"vast":   "overflow: …more than 38 digits",
		"ranked": "n int64: 2|1|0",
		"leak":   "denied: …outside the database",
	} {
		table, err := openSource(t.Context(), c, name)
		expect(t, want, show(t, table, err))
	}

	snapshot, err := c.Snapshot(t.Context())
	require.NoError(t, err)
	connection := snapshot.Connections[0]
	require.Equal(t, "shop", connection.Handle())
	tables, err := connection.Tables(t.Context())
	require.NoError(t, err)
	require.Equal(t, []string{"kinds", "leak", "ranked", "sums", "vast", "other.big"}, tables)

	view, err := openSource(t.Context(), c, "sums")
	require.NoError(t, err)
	query, err := connection.Query(t.Context(), "SELECT a.n AS k, b.n AS least FROM other.big a JOIN other.big b ON a.n = b.n WHERE a.n % 5 = 0;")
	require.NoError(t, err)
	for _, table := range []feature.Table{view, query} {
		keys, err := connectortest.Read(t, table, []string{"k"})
		require.NoError(t, err)
		least, err := connectortest.Read(t, table, []string{"least"})
		require.NoError(t, err)
		require.Equal(t, keys.Values, least.Values, "separate scans line up")
	}

	_, err = connection.Query(t.Context(), "DROP TABLE kinds")
	require.Error(t, err)
	table, err := snapshot.InMemory.Query(t.Context(), "SELECT 1 AS one")
	expect(t, "one int32: 1", show(t, table, err))
}
