package spark

import (
	"testing"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/stretchr/testify/require"

	"fletching/config"
	"fletching/connectors"
)

func TestAnIdentityHasTheContainerButNoSecret(t *testing.T) {
	// Nothing connects until a query runs.
	engine, err := New(config.Spark{URL: "sc://127.0.0.1:1"})
	require.NoError(t, err)
	defer engine.Close()
	identity := func(place string) string {
		return (&table{Engine: engine, spec: connectors.Spec{URL: "spark://" + place}, schema: arrow.NewSchema(nil, nil)}).Identity()
	}
	require.NotEqual(t, identity("abfss://raw@lake.example/tx"), identity("abfss://clean@lake.example/tx"))
	require.Equal(t, identity("s3a://key:old@bucket/tx"), identity("s3a://key:new@bucket/tx"))
}
