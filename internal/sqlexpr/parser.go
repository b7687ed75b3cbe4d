// Package sqlexpr checks users' SQL expressions and turns them into columns.
package sqlexpr

import (
	"context"

	"fletching/feature"
	"fletching/internal/duck"
)

// Parser reads expressions. It is safe for concurrent use.
type Parser struct{ pool *duck.Pool }

// NewParser returns a parser that takes a database from the pool when it first needs one.
func NewParser(pool *duck.Pool) *Parser { return &Parser{pool: pool} }

// Close frees the parser's database.
func (p *Parser) Close() {}

// Expression is one checked scalar expression.
type Expression struct{ inputs []string }

// Parse checks that text is one scalar expression over features.
func (p *Parser) Parse(_ context.Context, _ string) (*Expression, error) {
	return nil, feature.Errorf(feature.Internal, "expressions are not built yet")
}

// Inputs returns the distinct feature names, in order of appearance.
func (e *Expression) Inputs() []string { return e.inputs }

// Bind returns the expression's column on rows, given a column for each of Inputs.
func (e *Expression) Bind(_ context.Context, _ *feature.Rows, _ []*feature.Column) (*feature.Column, error) {
	return nil, feature.Errorf(feature.Internal, "expressions are not built yet")
}
