package connectors_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"fletching/connectors"
)

func TestFormatsThatCouldReadNothingAreRefused(t *testing.T) {
	format := connectors.Format{Name: "shelf", Suffixes: []string{".shelf"}}
	require.ErrorContains(t, format.Check(), "needs a Name and an Open")
	format.Open = connectors.Typed(nil)
	require.NoError(t, format.Check())
	for _, format.Suffixes = range [][]string{{"shelf"}, {".Shelf"}, {".shelf.txt"}} {
		require.ErrorContains(t, format.Check(), "no file can have")
	}
}
