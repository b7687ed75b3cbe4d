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
		c.direct = !r.irregular && c.dataType.ID() == arrow.STRING
		r.keep(name, c, found[name])
	}
	r.fileRows, r.surveyed = fileRows, true
	return nil
}

func (r *Reader) keep(name string, c column, found findings) {
	if _, fixedWidth := c.dataType.(arrow.FixedWidthDataType); !fixedWidth {
		c.bytes = found.bytes
	}
	r.columns[name] = c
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
	values := make([]string, len(names))
	for i, name := range names {
		v, allowed := "v"+strconv.Itoa(i), "allowed"+strconv.Itoa(i)
		if values[i] = v; r.Spec.TypeOf(name) != nil {
			// A declared type admits null tokens, and any of JSON's kinds.
			values[i], allowed = "CASE WHEN NOT "+among(trimmed(v), nullTokens)+" THEN "+v+" END", always(Scalars)
		}
		measures = append(measures, fmt.Sprintf("coalesce(bit_and((e%d | %d) & %s), %d), sum(strlen(%s))::BIGINT", i, Nested, allowed, anything, v))
		found[name] = findings{evidence: anything}
	}
	rows, err := s.Texts(ctx, "SELECT "+strings.Join(measures, ", ")+" FROM "+r.withEvidence(r.cells(s, names), values, thorough)+grouping)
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

// shortColumn is the size in bytes below which planning a column's rule takes longer than running it.
const shortColumn = 256 << 10

// withEvidence adds to a query the evidence eI of each value.
func (r *Reader) withEvidence(query string, values []string, thorough bool) string {
	rule := func(v string) string { return quickEvidence(v, r.Tokens) }
	if thorough {
		rule = func(v string) string { return evidenceOf(v, r.Tokens, r.Spec.DateFormat) }
	}
	var size int64
	for i, file := range r.All {
		size += file.Size() / int64(max(1, len(r.Layouts[i].Header)))
	}
	// A lambda is planned once for all the columns, but runs at less than half the speed.
	once := size < shortColumn && len(values) > 1
	if once {
		query = "(SELECT *, list_transform([" + strings.Join(values, ", ") + "], lambda cell: " + rule("cell") + ") AS evidence FROM " + query + ")"
	}
	list := []string{"*"}
	for i, v := range values {
		evidence := rule(v)
		if once {
			evidence = fmt.Sprintf("evidence[%d]", i+1)
		}
		list = append(list, evidence+" AS e"+strconv.Itoa(i))
	}
	return "(SELECT " + strings.Join(list, ", ") + " FROM " + query + ")"
}

// anything is the evidence of a column without values.
const anything = Scalars | Nested
