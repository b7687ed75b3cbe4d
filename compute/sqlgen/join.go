package sqlgen

import (
	"fmt"
	"strings"

	"fletching/feature"
)

var joinTypes = map[feature.JoinType]string{feature.Inner: "INNER", feature.Left: "LEFT", feature.Right: "RIGHT", feature.Outer: "FULL"}

// joinSides writes the query of a Join step.
func (b *builder) joinSides(join *feature.Join) {
	results := make([]term, len(b.Outputs))
	for i, c := range b.Outputs {
		from := b.Input
		if c.Op.(feature.Joined).Right {
			from = b.Side
		}
		results[i] = b.read(from, c.Args[0])
	}
	var equal []string
	for i, key := range join.LeftKeys {
		equal = append(equal, b.read(b.Input, key).sql+" = "+b.read(b.Side, join.RightKeys[i]).sql)
	}
	b.ending = fmt.Sprintf("\n%s JOIN %s ON %s", joinTypes[join.Type], b.Side.Table, allOf(equal))
	b.Select = b.selecting(results) + fmt.Sprintf("\nORDER BY %[1]s.%[3]s NULLS LAST, %[2]s.%[3]s", b.Input.Table, b.Side.Table, ordinal)
}

func allOf(conditions []string) string {
	if len(conditions) == 0 {
		return "true"
	}
	return strings.Join(conditions, " AND ")
}
