package text

import (
	"context"
	"fmt"
	"strconv"

	"github.com/apache/arrow-go/v18/arrow"

	"fletching/connectors"
	"fletching/feature"
)

func asText(v string) string { return v }

func (r *Reader) rules() rules {
	return rules{decimal: r.Spec.Decimal, dateFormat: r.Spec.DateFormat, european: r.European}
}

// choose applies the rules. A fault of the column alone is kept in it, for the requests that use it.
func (r *Reader) choose(ctx context.Context, s Session, name string, e Evidence) (c column, err error) {
	declared, all := r.Spec.TypeOf(name), r.rules()
	values := func() string { return "(SELECT file, v0 AS v FROM " + r.cells(s, []string{name}) + ")" }
	var chosen reading
	switch {
	case declared != nil && arrow.IsBaseBinary(declared.ID()):
		return column{dataType: declared, value: asText}, nil
	case declared != nil:
		chosen = all.declared(declared, e)
	case e.has(Scalars &^ bare):
		return column{dataType: arrow.Null, value: asText}, nil
	case e.has(Nested):
		if c.dataType, c.value, err = r.Nested(ctx, s, values()); c.dataType == nil {
			c = column{dataType: feature.Text, value: asText}
		}
		return c, err
	default:
		chosen = all.infer(e)
	}

	text := trimmed
	if e.has(bare) {
		text = asText
	}
	c = column{dataType: chosen.dataType, value: asText}
	if chosen.parse != nil {
		c.value = func(v string) string { return chosen.parse(text(v)) }
	}
	if arrow.IsFloating(c.dataType.ID()) && r.Tokens {
		// The other tokens are null already, since they do not parse.
		c.value = func(v string) string { return "nullif(" + chosen.parse(text(v)) + ", 'NaN'::FLOAT)" }
	}
	condition, complaint := "", chosen.doubt
	switch {
	case chosen.doubt != "":
		condition = "NOT " + matches(text("v"), `-?\d+|`+isoForm+".*")
	case declared != nil:
		condition = c.value("v") + " IS NULL"
		complaint = fmt.Sprintf("which is no exact %s; correct it, or the source's types, decimal or date_format", declared)
	default:
		return c, nil
	}
	example, err := s.Texts(ctx, "SELECT file, v FROM "+values()+" WHERE NOT "+among(text("v"), nullTokens)+" AND "+condition+" LIMIT 1")
	if len(example) > 0 {
		file, _ := strconv.Atoi(example[0][0])
		c.err = feature.Errorf(feature.BadData, "column %q of %s holds %q, %s",
			connectors.Clip(name), connectors.Short(r.All[file].Path), connectors.Clip(example[0][1]), complaint)
	}
	return c, err
}
