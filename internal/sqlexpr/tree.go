package sqlexpr

import (
	"cmp"
	"context"
	"encoding/json"
	"maps"
	"slices"
	"strings"

	"fletching/feature"
	"fletching/internal/duck"
)

// node is an expression as json_serialize_sql writes it, with the fields of the classes that we accept.
type node struct {
	Class    string `json:"class"`
	Type     string `json:"type"`
	Alias    string `json:"alias,omitempty"`
	Location int    `json:"query_location,omitempty"`
	Length   int    `json:"query_location_length,omitempty"`

	Names   []string `json:"column_names,omitempty"`
	Literal *struct {
		Kind string `json:"kind"`
		Text string `json:"text,omitempty"`
	} `json:"literal,omitempty"`

	Function  string     `json:"function_name,omitempty"`
	Catalog   string     `json:"catalog,omitempty"`
	Schema    string     `json:"schema,omitempty"`
	Qualified *qualified `json:"qualified_name,omitempty"`
	Operator  bool       `json:"is_operator,omitempty"`
	Arguments []argument `json:"arguments,omitempty"`
	Orders    *struct {
		Type string `json:"type"`
	} `json:"order_bys,omitempty"`

	Children []*node `json:"children,omitempty"`
	Left     *node   `json:"left,omitempty"`
	Right    *node   `json:"right,omitempty"`
	Input    *node   `json:"input,omitempty"`
	Lower    *node   `json:"lower,omitempty"`
	Upper    *node   `json:"upper,omitempty"`
	Checks   []struct {
		When *node `json:"when_expr"`
		Then *node `json:"then_expr"`
	} `json:"case_checks,omitempty"`
	Else *node `json:"else_expr,omitempty"`

	Child     *node  `json:"child,omitempty"`
	Target    *node  `json:"type_expr,omitempty"`
	Try       bool   `json:"try_cast,omitempty"`
	TypeName  string `json:"type_name,omitempty"`
	Collation string `json:"collation,omitempty"`

	Parameters *node  `json:"lhs,omitempty"`
	Body       *node  `json:"expr,omitempty"`
	Syntax     string `json:"syntax_type,omitempty"`
}

type qualified struct {
	Path []string `json:"path"`
}

type argument struct {
	Name       string `json:"name,omitempty"`
	Expression *node  `json:"expression"`
}

// operands returns every node directly beneath n.
func (n *node) operands() []*node {
	all := append([]*node{n.Left, n.Right, n.Input, n.Lower, n.Upper, n.Child, n.Target, n.Parameters, n.Body}, n.Children...)
	for _, argument := range n.Arguments {
		all = append(all, argument.Expression)
	}
	for _, check := range n.Checks {
		all = append(all, check.When, check.Then)
	}
	return slices.DeleteFunc(append(all, n.Else), func(n *node) bool { return n == nil })
}

func (n *node) isLiteral(kind string) bool { return n.Literal != nil && n.Literal.Kind == kind }

func columnRef(names ...string) *node {
	return &node{Class: "COLUMN_REF", Type: "COLUMN_REF", Names: names}
}

// bareSelect is what stands beside the select list in a statement that has no other clause.
var bareSelect = map[string]string{
	"type": `"SELECT_NODE"`, "cte_map": "{}", "from_table": `{"type":"EMPTY"}`, "aggregate_handling": `"STANDARD_HANDLING"`,
}

var clauseNames = map[string]string{
	"from_table": "FROM", "where_clause": "WHERE", "having": "HAVING", "qualify": "QUALIFY", "sample": "USING SAMPLE",
	"group_expressions": "GROUP BY", "group_sets": "GROUP BY", "aggregate_handling": "GROUP BY",
	"modifiers": "DISTINCT, ORDER BY or LIMIT", "children": "UNION, EXCEPT or INTERSECT",
}

// serialize returns the tree of text, which must be all there is to a SELECT statement.
func serialize(ctx context.Context, conn *duck.Conn, text string) (json.RawMessage, error) {
	rows, err := conn.Texts(ctx, "SELECT json_serialize_sql("+duck.Quote("SELECT "+text)+
		", skip_null := true, skip_empty := true, skip_default := true)")
	if err != nil {
		return nil, err
	}
	var parsed struct {
		Kind       string `json:"error_type"`
		Message    string `json:"error_message"`
		Statements []struct{ Node map[string]json.RawMessage }
	}
	switch err := json.Unmarshal([]byte(rows[0][0]), &parsed); {
	case err != nil:
		return nil, err
	case strings.Contains(parsed.Message, "Max expression depth"):
		return nil, errTooDeep
	case strings.HasPrefix(parsed.Message, "Only SELECT") || len(parsed.Statements) > 1:
		return nil, refuse("an expression cannot hold several statements")
	case len(parsed.Statements) == 0:
		return nil, feature.Errorf(feature.Invalid, "%s in the expression %.80q", (&duck.Error{Message: parsed.Message}).Summary(), text)
	}
	statement := parsed.Statements[0].Node
	for _, key := range slices.Sorted(maps.Keys(statement)) {
		if key != "select_list" && string(statement[key]) != bareSelect[key] {
			return nil, refuse("an expression cannot have %s", cmp.Or(clauseNames[key], "clauses"))
		}
	}
	var items []json.RawMessage
	if err := json.Unmarshal(statement["select_list"], &items); err != nil {
		return nil, err
	}
	if len(items) != 1 {
		return nil, refuse("there are %d expressions between commas", len(items))
	}
	return items[0], nil
}

// deserialize writes a tree as SQL.
func deserialize(ctx context.Context, conn *duck.Conn, tree *node) (string, error) {
	statement := map[string]any{"select_list": []*node{tree}}
	for key, value := range bareSelect {
		statement[key] = json.RawMessage(value)
	}
	encoded, err := json.Marshal(map[string]any{"statements": []any{map[string]any{"node": statement}}})
	if err != nil {
		return "", err
	}
	rows, err := conn.Texts(ctx, "SELECT json_deserialize_sql("+duck.Quote(string(encoded))+")")
	if err != nil {
		return "", err
	}
	return strings.TrimPrefix(rows[0][0], "SELECT "), nil
}
