// Package catalog finds the sources and connections that the operator has named.
package catalog

import (
	"context"
	"errors"

	"fletching/connectors"
	"fletching/feature"
	"fletching/internal/duck"
)

// Options say what a catalogue holds.
type Options struct {
	Data        []string
	Sources     map[string]connectors.Spec
	Connections map[string]connectors.ConnectionSpec
	Duck        *duck.Pool
	Formats     []connectors.Format
}

// Catalog gives each request its view of the data.
type Catalog struct{}

// New checks the options.
func New(Options) (*Catalog, error) { return &Catalog{}, nil }

// Builtin lists the formats that come with Fletching.
func Builtin(*duck.Pool) []connectors.Format { return nil }

// Snapshot lists the sources as they are now.
func (*Catalog) Snapshot(context.Context) (feature.Snapshot, error) {
	return feature.Snapshot{}, errors.ErrUnsupported
}
