// Package sqlexpr checks users' SQL expressions and turns them into columns.
//
// DuckDB's own parser gives the tree, from which the inputs and the safety of an expression are
// taken, and its binder gives the type. A common subset is lowered to operators that run in Go.
package sqlexpr

import (
	"context"
	"errors"
	"slices"
	"strings"
	"sync"
	"unicode/utf8"

	"fletching/feature"
	"fletching/internal/duck"
)

// Parser reads expressions. It is safe for concurrent use, and so are they.
type Parser struct {
	pool     *duck.Pool
	parsed   memo[*Expression]
	bindings memo[binding]

	mu sync.Mutex
	db *duck.Database
}

// NewParser returns a parser that takes a database from the pool when it first needs one.
func NewParser(pool *duck.Pool) *Parser { return &Parser{pool: pool} }

// Close frees the parser's database. No call may be under way.
func (p *Parser) Close() {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.db != nil {
		p.db.Close()
		p.db = nil
	}
}

// connect gives each call a connection of its own, so that none waits for another.
func (p *Parser) connect(ctx context.Context) (_ *duck.Conn, err error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.db == nil {
		if p.db, err = p.pool.Open(ctx, duck.Config{Threads: 1}); err != nil {
			return nil, err
		}
	}
	return p.db.Connect(ctx)
}

// Expression is one checked scalar expression.
type Expression struct {
	checked
	parser *Parser
	text   string
}

// Inputs returns the distinct feature names, in order of appearance.
func (e *Expression) Inputs() []string { return slices.Clone(e.inputs) }

// Parse checks that text is one scalar expression over features.
func (p *Parser) Parse(ctx context.Context, text string) (*Expression, error) {
	switch {
	case strings.TrimSpace(text) == "":
		return nil, refuse("the expression is empty")
	case len(text) > maxLength:
		return nil, feature.Errorf(feature.Invalid, "an expression may be at most %d KiB long; split it into named features", maxLength>>10)
	case !utf8.ValidString(text) || strings.Contains(text, "\x00"):
		return nil, feature.Errorf(feature.Invalid, "an expression must be UTF-8 text without NUL characters")
	}
	return p.parsed.get(text, func() (*Expression, error) {
		conn, err := p.connect(ctx)
		if err != nil {
			return nil, err
		}
		defer conn.Close()
		tree, err := parse(ctx, conn, text)
		return &Expression{checked: tree, parser: p, text: text}, err
	})
}

// parse returns a tree that the caller may change.
func parse(ctx context.Context, conn *duck.Conn, text string) (checked, error) {
	serialized, err := serialize(ctx, conn, text)
	if err != nil {
		return checked{}, err
	}
	tree, err := check(serialized)
	if call, ok := errors.AsType[forbidden](err); ok {
		err = call.explain(ctx, conn)
	}
	return tree, err
}

// memoBytes bounds a memo by the length of its keys, which the size of a tree follows.
const memoBytes = 512 << 10

// memo remembers results that had no error, and starts afresh when it is full.
type memo[T any] struct {
	mu     sync.Mutex
	values map[string]T
	bytes  int
}

func (m *memo[T]) get(key string, compute func() (T, error)) (T, error) {
	m.mu.Lock()
	value, ok := m.values[key]
	m.mu.Unlock()
	if ok {
		return value, nil
	}
	value, err := compute()
	if err != nil {
		return *new(T), err
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.bytes += len(key); m.values == nil || m.bytes > memoBytes {
		m.values, m.bytes = map[string]T{}, len(key)
	}
	m.values[key] = value
	return value, nil
}
