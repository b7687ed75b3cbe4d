package main

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestPrintsZScores(t *testing.T) {
	dir := t.TempDir()
	data := filepath.Join(dir, "tx.csv")
	require.NoError(t, os.WriteFile(data, []byte("amount\n10\n20\n30\n"), 0o600))
	printed, err := os.Create(filepath.Join(dir, "stdout"))
	require.NoError(t, err)
	defer printed.Close()
	defer func(args []string, stdout *os.File) { os.Args, os.Stdout = args, stdout }(os.Args, os.Stdout)

	os.Args, os.Stdout = []string{"customgroup", data, "amount__zscore"}, printed
	main()

	text, err := os.ReadFile(printed.Name())
	require.NoError(t, err)
	require.Contains(t, string(text), "amount__zscore: [[-1 0 1]]")
}
