package sqlgen

import (
	"fmt"
	"math"
	"time"

	"github.com/apache/arrow-go/v18/arrow"

	"fletching/feature"
)

func (b *builder) table(table Table) string {
	b.Tables = append(b.Tables, table)
	b.Setup = append(b.Setup, fmt.Sprintf(createTable, table.Name, b.typeOf(table.KeyType).sql, b.typeOf(table.ValueType).sql))
	return table.Name
}

func (b *builder) lookup(c *feature.Column, op feature.Lookup) term {
	key := b.name(b.column(c.Args[0]))
	table := b.table(Table{b.fresh("lookup"), c.Args[0].Type, Carrier(c.Type), op.Keys, op.Values})
	at, value := key.at.nextLayer(), table+".value"
	b.join(at, func(string) string { return fmt.Sprintf("LEFT JOIN %[1]s ON %[1]s.key = %[2]s", table, key.sql) })
	if op.Strict {
		unmatched := b.raise(c, func(value string) error { return feature.ErrUnmatched(value) }, key)
		value = b.fill("CASE WHEN $1.key IS NULL AND $2 IS NOT NULL THEN $3 ELSE $1.value END", word(table), key, unmatched).sql
	}
	return b.define(at, value)
}

// The Gregorian calendar repeats every 400 years, and so does a zone once only its last rule applies.
const (
	cycleDays    = 146097
	cycleMonths  = 400 * 12
	cycleSeconds = cycleDays * 24 * 3600
)

var (
	firstZoneChange = time.Date(1800, 1, 1, 0, 0, 0, 0, time.UTC)
	lastRuleApplies = time.Date(2100, 1, 1, 0, 0, 0, 0, time.UTC)
)

// utcOffset looks seconds up in Go's own zone data, since a database's may be of another release.
func (b *builder) utcOffset(second term, zone string) term {
	if b.zones[zone] == "" {
		location, err := time.LoadLocation(zone)
		if err != nil {
			return b.fail(err)
		}
		b.zones[zone] = b.table(offsets(b.fresh("zone"), location))
	}
	folded := b.name(b.fill("CASE WHEN $1 > $2 THEN $2 + ($1 - $2) % $3 ELSE $1 END",
		second, number(lastRuleApplies.Unix()), number(cycleSeconds)))
	at, alias := folded.at.nextLayer(), b.fresh("change")
	b.join(at, func(string) string { return fmt.Sprintf(latestKeyJoin, b.zones[zone], alias, folded.sql) })
	return b.define(at, alias+".value")
}

// offsets lists each second at which a zone's offset changes, with the new offset.
func offsets(name string, location *time.Location) Table {
	table := Table{Name: name, KeyType: arrow.PrimitiveTypes.Int64, ValueType: arrow.PrimitiveTypes.Int64}
	from, last := int64(math.MinInt64), math.MaxInt
	for at := firstZoneChange.In(location); at.Unix() <= lastRuleApplies.Unix()+cycleSeconds; from = at.Unix() {
		if _, offset := at.Zone(); offset != last {
			table.Keys, table.Values, last = append(table.Keys, from), append(table.Values, int64(offset)), offset
		}
		_, end := at.ZoneBounds()
		if end.IsZero() {
			break
		}
		// On the last day of a leap year, Go reports an end that has already come.
		if !end.After(at) {
			end = at.Add(time.Hour)
		}
		at = end
	}
	return table
}
