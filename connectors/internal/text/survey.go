package text

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"

	"fletching/connectors"
	"fletching/feature"
)

// survey counts the rows and chooses the types of some columns. One pass over the files
// settles the usual spellings; a second is for the columns that hold others.
func (r *Reader) survey(ctx context.Context, s Session, names []string) error {
	fileRows, found, err := r.gather(ctx, s, names, r.Spec.DateFormat != "")
	if err != nil {
		return err
	}
	unusual := slices.DeleteFunc(slices.Clone(names), func(name string) bool {
		return r.Spec.DateFormat != "" || found[name].evidence.has(bare) || found[name].evidence&Scalars == 0
	})
	if len(unusual) > 0 {
		_, more, err := r.gather(ctx, s, unusual, true)
		if err != nil {
			return err
		}
		maps.Copy(found, more)
	}
	for _, name := range names {
		c, err := r.choose(ctx, s, name, found[name].evidence)
		if err != nil {
			return err
		}
		if _, fixedWidth := c.dataType.(arrow.FixedWidthDataType); !fixedWidth {
			c.bytes = found[name].bytes
		}
		r.columns[name] = c
	}
	r.fileRows = fileRows
	return nil
}

type findings struct {
	evidence Evidence
	bytes    int64
}

// gather is one pass over the files.
func (r *Reader) gather(ctx context.Context, s Session, names []string, thorough bool) (fileRows []int64, found map[string]findings, err error) {
	measures, grouping := []string{"0", "count(*)", "count_if(empty)::BIGINT", "count_if(doubtful)::BIGINT"}, ""
	if len(r.All) > 1 {
		measures[0], grouping = "file", " GROUP BY file"
	}
	fileRows, found = make([]int64, len(r.All)), map[string]findings{}
	for i, name := range names {
		measures = append(measures, fmt.Sprintf("coalesce(bit_and(%s), %d), sum(strlen(v%d))::BIGINT", r.evidence(name, i, thorough), anything, i))
		found[name] = findings{evidence: anything}
	}
	rows, err := s.Texts(ctx, "SELECT "+strings.Join(measures, ", ")+" FROM "+r.cells(s, names)+grouping)
	for _, row := range rows {
		next := func() int64 {
			number, _ := strconv.ParseInt(row[0], 10, 64)
			row = row[1:]
			return number
		}
		file, count, empty, doubtful := next(), next(), next(), next()
		if fileRows[file] = count; empty > 0 && doubtful == 0 {
			return nil, nil, feature.Errorf(feature.BadData,
				`%s has rows with separators but no values (%d), which could be gaps or records; set the source's empty_rows to "drop" or "keep"`,
				connectors.Short(r.All[file].Path), empty)
		}
		for _, name := range names {
			found[name] = findings{found[name].evidence & Evidence(next()), found[name].bytes + next()}
		}
	}
	return fileRows, found, err
}

// anything is the evidence of a column without values.
const anything = Scalars | Nested

func (r *Reader) evidence(name string, i int, thorough bool) string {
	v, declared := "v"+strconv.Itoa(i), r.Spec.TypeOf(name)
	tokens := r.Tokens || declared != nil
	all := quickEvidence(v, tokens)
	if thorough {
		all = evidenceOf(v, tokens, r.Spec.DateFormat)
	}
	switch {
	case declared == nil:
		return fmt.Sprintf("(%s | %d) & allowed%d", all, Nested, i)
	case arrow.IsBaseBinary(declared.ID()):
		return "0"
	default:
		return all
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
		c.value = func(v string) string {
			return "CASE WHEN " + text(v) + " NOT IN ('NaN', 'nan', '-NaN', '-nan') THEN " + chosen.parse(text(v)) + " END"
		}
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
	example, err := s.Texts(ctx, "SELECT file, v FROM "+values+" WHERE "+text("v")+" NOT IN "+nullTokens+" AND "+condition+" LIMIT 1")
	if len(example) > 0 {
		file, _ := strconv.Atoi(example[0][0])
		c.err = feature.Errorf(feature.BadData, "column %q of %s holds %q, %s",
			connectors.Clip(name), connectors.Short(r.All[file].Path), connectors.Clip(example[0][1]), complaint)
	}
	return c, err
}
