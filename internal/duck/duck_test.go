package duck_test

import (
	"context"
	"os"
	"path/filepath"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/memory"
	"github.com/stretchr/testify/require"

	"fletching/internal/duck"
)

func open(t *testing.T, config duck.Config) *duck.Database {
	t.Helper()
	var pool duck.Pool
	t.Cleanup(pool.Close)
	db, err := pool.Open(t.Context(), config)
	require.NoError(t, err)
	t.Cleanup(db.Close)
	return db
}

func TestOnlyNamedFilesCanBeOpened(t *testing.T) {
	dir := t.TempDir()
	allowed, other := filepath.Join(dir, "it's.txt"), filepath.Join(dir, "other.txt")
	require.NoError(t, os.WriteFile(allowed, []byte("yes"), 0o600))
	require.NoError(t, os.WriteFile(other, []byte("no"), 0o600))
	db := open(t, duck.Config{Files: []string{allowed}})

	rows, err := db.Texts(t.Context(), "SELECT content FROM read_text("+duck.Quote(allowed)+")")
	require.NoError(t, err)
	require.Equal(t, [][]string{{"yes"}}, rows)
	_, err = db.Texts(t.Context(), "SELECT content FROM read_text("+duck.Quote(other)+")")
	require.ErrorContains(t, err, "Permission")
	require.ErrorContains(t, db.Exec(t.Context(), "SET enable_external_access = true"), "locked")
}

func TestLateFailureIsAnError(t *testing.T) {
	db := open(t, duck.Config{})
	var rows int64
	err := db.Chunks("SELECT if(i < 5000000, i, error('late')) FROM range(6000000) t(i)")(t.Context(), func(batch arrow.RecordBatch) error {
		rows += batch.NumRows()
		return nil
	})
	require.ErrorContains(t, err, "late")
	require.Positive(t, rows)
}

func TestCancelInterruptsAStatement(t *testing.T) {
	db := open(t, duck.Config{})
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	require.ErrorIs(t, db.Exec(ctx, "SELECT sum(hash(i)) FROM range(1000000000000) t(i)"), context.Canceled)
}

func TestLoadKeepsRowsAndOrder(t *testing.T) {
	mem := memory.NewCheckedAllocator(memory.DefaultAllocator)
	defer mem.AssertSize(t, 0)
	from, to := open(t, duck.Config{}), open(t, duck.Config{})
	require.NoError(t, to.Exec(t.Context(), "CREATE TABLE t (i BIGINT, s VARCHAR)"))
	require.NoError(t, to.Load(t.Context(), "t", from.Query(mem, "SELECT i, if(i % 3 = 0, NULL, 'row number ' || i) FROM range(100000) t(i)")))

	rows, err := to.Texts(t.Context(), "SELECT count(*), count(s), count_if(i = rowid), count_if(s = 'row number ' || i)::BIGINT FROM t")
	require.NoError(t, err)
	require.Equal(t, [][]string{{"100000", "66666", "100000", "66666"}}, rows)
}

func TestQuoteKeepsAnyText(t *testing.T) {
	text := "a'; DROP TABLE t; --\x00\\ é"
	rows, err := open(t, duck.Config{}).Texts(t.Context(), "SELECT "+duck.Quote(text))
	require.NoError(t, err)
	require.Equal(t, [][]string{{text}}, rows)
}
