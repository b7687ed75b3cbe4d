package text

import (
	"context"
	"fmt"
	"strconv"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"

	"fletching/connectors"
	"fletching/feature"
)

// survey counts the rows and chooses the types of some columns, in one pass over the files.
func (r *Reader) survey(ctx context.Context, s Session, names []string) error {
	measures := []string{"0", "count(*)", "0", "0"}
	if r.fileRows == nil {
		measures[2], measures[3] = "count_if(empty)::BIGINT", "count_if(doubtful)::BIGINT"
	}
	const fixed = 4
	for i, name := range names {
		measures = append(measures, "bit_and("+r.evidence(name, i)+")", fmt.Sprintf("sum(strlen(v%d))::BIGINT", i))
	}
	grouping := ""
	if len(r.All) > 1 {
		measures[0], grouping = "file", " GROUP BY file"
	}
	rows, err := s.Texts(ctx, "SELECT "+strings.Join(measures, ", ")+" FROM "+r.cells(s, names)+grouping)
	if err != nil {
		return err
	}
	number := func(text string) int64 {
		n, _ := strconv.ParseInt(text, 10, 64)
		return n
	}
	fileRows := make([]int64, len(r.All))
	for _, row := range rows {
		file := number(row[0])
		fileRows[file] = number(row[1])
		if empty := number(row[2]); empty > 0 && number(row[3]) == 0 {
			return feature.Errorf(feature.BadData, `%s has %d rows with separators but no values, which could be gaps or records; set the source's empty_rows to "drop" or "keep"`,
				connectors.Short(r.All[file].Path), empty)
		}
	}
	for i, name := range names {
		evidence, bytes := anything, int64(0)
		for _, row := range rows {
			if row[fixed+2*i] != "" {
				evidence &= Evidence(number(row[fixed+2*i]))
			}
			bytes += number(row[fixed+2*i+1])
		}
		c, err := r.choose(ctx, s, name, evidence)
		if err != nil {
			return err
		}
		if _, fixedWidth := c.dataType.(arrow.FixedWidthDataType); !fixedWidth {
			c.bytes = bytes
		}
		r.columns[name] = c
	}
	r.fileRows = fileRows
	return nil
}

// anything is the evidence of a column without values.
const anything = Scalars | Nested

func (r *Reader) evidence(name string, i int) string {
	v := "v" + strconv.Itoa(i)
	switch declared := r.Spec.TypeOf(name); {
	case declared == nil:
		return fmt.Sprintf("(%s | %d) & allowed%d", evidenceOf(v, r.Tokens, r.Spec.DateFormat), Nested, i)
	case arrow.IsBaseBinary(declared.ID()):
		return "0"
	default:
		return evidenceOf(v, true, r.Spec.DateFormat)
	}
}

func asText(v string) string { return v }

// choose applies the rules. A fault of the column alone is kept in it, for the requests that use it.
func (r *Reader) choose(ctx context.Context, s Session, name string, e Evidence) (c column, err error) {
	declared, all := r.Spec.TypeOf(name), rules{decimal: r.Spec.Decimal, dateFormat: r.Spec.DateFormat, european: r.European}
	values := "(SELECT file, v0 AS v FROM " + r.cells(s, []string{name}) + ")"
	var chosen reading
	switch {
	case declared != nil && arrow.IsBaseBinary(declared.ID()):
		return column{dataType: declared, value: asText}, nil
	case declared != nil:
		chosen = all.declared(declared, e)
	case e.has(Scalars &^ bare):
		return column{dataType: arrow.Null, value: asText}, nil
	case e.has(Nested):
		if c.dataType, c.value, err = r.Nested(ctx, s, values); c.dataType == nil {
			c = column{dataType: feature.Text, value: asText}
		}
		return c, err
	default:
		chosen = all.infer(e)
	}

	text, filled := trimmed, func(v string) string { return v + " IS NOT NULL" }
	if e.has(bare) {
		text = asText
	}
	if r.Tokens || declared != nil {
		filled = func(v string) string { return text(v) + " NOT IN " + nullTokens }
	}
	c = column{dataType: chosen.dataType, value: asText}
	if chosen.parse != nil {
		c.value = func(v string) string { return "CASE WHEN " + filled(v) + " THEN " + chosen.parse(text(v)) + " END" }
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
	example, err := s.Texts(ctx, "SELECT file, v FROM "+values+" WHERE "+filled("v")+" AND "+condition+" LIMIT 1")
	if len(example) > 0 {
		file, _ := strconv.Atoi(example[0][0])
		c.err = feature.Errorf(feature.BadData, "column %q of %s holds %q, %s",
			connectors.Clip(name), connectors.Short(r.All[file].Path), connectors.Clip(example[0][1]), complaint)
	}
	return c, err
}
