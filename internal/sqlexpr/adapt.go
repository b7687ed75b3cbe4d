package sqlexpr

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"

	"fletching/feature"
	"fletching/internal/duck"
)

// adapter rewrites a tree, for inputs of certain types, where DuckDB's own reading would surprise.
type adapter struct {
	conn   *duck.Conn
	inputs []*feature.Column
	names  []string
	// finest is nanoseconds, unless DuckDB could not bind them: they do not mix with now(), for one.
	finest precision
}

func (a adapter) adapt(ctx context.Context, n *node, needed precision) error {
	if position, ok := n.input(); ok && needed != nanoseconds && countsNanoseconds(a.inputs[position]) {
		return a.wrap(ctx, n, a.microseconds(position, needed))
	}
	// To a data scientist 1.5 is a double, not a DECIMAL(2, 1).
	if n.isLiteral("NUMERIC") && !strings.ContainsAny(n.Literal.Text, "eE") && !hasDecimal(a.inputs) {
		n.Literal.Text += "e0"
	}
	// A number that is cast keeps all its digits for that.
	if n.Class == "CAST" && n.Child.Literal != nil {
		return nil
	}
	needed = a.beneath(n, needed)
	for _, operand := range n.operands() {
		if err := a.adapt(ctx, operand, needed); err != nil {
			return err
		}
	}
	if slices.Contains(growing, n.Function) && len(n.Arguments) > 1 {
		message := duck.Quote(fmt.Sprintf("the size given to %s may be at most %d", n.Function, maxSize))
		return a.wrap(ctx, n.Arguments[1].Expression, fmt.Sprintf("CASE WHEN t > %d THEN error(%s) ELSE t END", maxSize, message))
	}
	return nil
}

func hasDecimal(inputs []*feature.Column) bool {
	return slices.ContainsFunc(inputs, func(c *feature.Column) bool { return c.Type.ID() == arrow.DECIMAL128 })
}

// wrap replaces n by an expression in which t stands for it.
func (a adapter) wrap(ctx context.Context, n *node, expression string) error {
	wrapper, err := parse(ctx, a.conn, expression)
	if err == nil {
		substitute(wrapper.tree, *n)
		*n = *wrapper.tree
	}
	return err
}

func substitute(n *node, value node) {
	if n.Names != nil {
		*n = value
		return
	}
	for _, operand := range n.operands() {
		substitute(operand, value)
	}
}
