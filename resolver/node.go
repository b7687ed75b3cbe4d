package resolver

import (
	"maps"
	"slices"

	"fletching/feature"
	"fletching/internal/sqlexpr"
)

// node is a matched feature: a column of a relation, an SQL expression or a group's operation.
type node struct {
	// name is what it is called where it is used, and matchedAs what its group knows it by.
	name, matchedAs string
	// as names the result column of a requested feature.
	as string
	// relation is where its rows come from, if from any.
	relation *relation

	column string
	// shared are the linked relations whose columns of that name make one.
	shared     []*relation
	expression *sqlexpr.Expression
	// text is the expression as it was written.
	text string
	*candidate
	inputs []*node
	// references are the features that each option names.
	references map[string][]*node
	// lookup is set where the node's history meets the rows of the at table.
	lookup *lookup
	// onResult is set above that, where it is computed on the rows of the at table.
	onResult bool

	// part picks one of several columns.
	part string
	// surfaced names the inputs that its group adds to the result.
	surfaced []string
	// reduces says that its group made new rows of its inputs'.
	reduces bool
	engines []string
	types   []declaredType
	checks  []feature.Check
	// record is its place in the report, once it is built.
	record int
	// given are the settings that the feature brought, and used those that it took.
	given, used []*setting
}

// walk visits the nodes and all that they stand on.
func walk(nodes []*node, visit func(*node)) {
	for _, n := range nodes {
		visit(n)
		walk(n.beneath(), visit)
	}
}

func (n *node) beneath() []*node {
	nodes := slices.Clip(n.inputs)
	for _, option := range slices.Sorted(maps.Keys(n.references)) {
		nodes = append(nodes, n.references[option]...)
	}
	return append(nodes, n.lookup.nodes()...)
}

// scope is what a feature inherits from the one that needs it.
type scope struct {
	settings       map[string]*setting
	domain, engine string
	// home is where columns are looked for first, and with onlyHome nowhere else.
	home     *relation
	onlyHome bool
	// chosen says that home was named, which outranks column_to_file.
	chosen bool
	// beside says that home is the source of an input, which the feature must share rows with.
	beside bool
	// history is set beneath an operation that runs on a source's history at a point in time.
	history bool
	// handle's sources come before others, and with onlyHandle no others count.
	handle     string
	onlyHandle bool
	// trial, if set, is told when a column of home is used; errors are then made cheaply.
	trial *bool
	// path names the features that are being matched around this one.
	path []string
	// defining names the definitions among them, and referring the options that led here.
	defining, referring []string
}

// in returns the scope narrowed to one relation.
func (sc scope) in(home *relation) scope {
	sc.home, sc.onlyHome = home, true
	return sc
}

// choose is in for a relation that the request names, whose columns say nothing of the source on trial.
func (sc scope) choose(home *relation) scope {
	if sc.chosen = true; sc.trial != nil {
		sc.trial = new(bool)
	}
	return sc.in(home)
}
