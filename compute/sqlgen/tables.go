package sqlgen

import (
	"fmt"
	"strings"
	"time"

	"fletching/feature"
)

func (b *builder) table(prefix string, columns ...Constants) string {
	name, fields := b.fresh(prefix), make([]string, len(columns))
	for i, column := range columns {
		fields[i] = column.Name + " " + b.typeOf(column.Type).sql
	}
	b.Tables = append(b.Tables, Table{name, columns})
	b.Setup = append(b.Setup, fmt.Sprintf(createTable, name, strings.Join(fields, ", ")))
	return name
}

func (b *builder) lookup(c *feature.Column, op feature.Lookup) term {
	key := b.name(b.column(c.Args[0]))
	table := b.table("lookup", Constants{"key", c.Args[0].Type, op.Keys}, Constants{"value", c.Type, op.Values})
	value := table + ".value"
	if op.Strict {
		unmatched := b.raise(c, func(value string) error { return feature.ErrUnmatched(value) }, key)
		value = b.fill("CASE WHEN $1.key IS NULL AND $2 IS NOT NULL THEN $3 ELSE $1.value END", word(table), key, unmatched).sql
	}
	return b.join(key, value, func(string) string { return fmt.Sprintf("LEFT JOIN %[1]s ON %[1]s.key = %[2]s", table, key.sql) })
}

// The Gregorian calendar repeats every 400 years, and so does a zone once only its last rule applies.
const (
	cycleDays    = 146097
	cycleMonths  = 400 * 12
	cycleSeconds = cycleDays * 24 * 3600
)

// Zones are tabulated from before their first change until a cycle after their last rule starts, in eras of about a year.
const (
	firstSecond = -5364662400 // 1800
	settled     = 4102444800  // 2100
	eraSeconds  = 1 << 25
)

// inZone looks seconds up in Go's own zone data, since a database's may be of another release.
func (b *builder) inZone(op feature.Apply, second term) term {
	zone := op.Text
	if b.zones[zone] == "" {
		location, err := time.LoadLocation(zone)
		if err != nil {
			return b.fail(err)
		}
		b.zones[zone] = b.table("zone", offsets(location)...)
	}
	since := b.name(b.fill("CASE WHEN $1 < $2 THEN $2 WHEN $1 > $3 THEN $3 + ($1 - $3) % $4 ELSE $1 END - ($2)",
		second, number(firstSecond), number(settled), number(cycleSeconds)))
	alias := b.fresh("spell")
	value := alias + ".value"
	if op.Func == feature.FuncSinceChange {
		value = b.fill("($1 - greatest($2.began, $1 - 86400))", since, word(alias)).sql
	}
	return b.join(since, value, func(string) string {
		return b.fill("LEFT JOIN $1 AS $2 ON $2.era = $3 // $4 AND $2.low <= $3 AND $3 < $2.high",
			word(b.zones[zone]), word(alias), since, number(eraSeconds)).sql
	})
}

// offsets lists spells of one offset, in seconds since firstSecond. None crosses into another era.
func offsets(location *time.Location) []Constants {
	columns := []Constants{{Name: "era"}, {Name: "low"}, {Name: "high"}, {Name: "value"}, {Name: "began"}}
	for low, high := int64(0), int64(0); low < settled+cycleSeconds-firstSecond; low = high {
		at := time.Unix(firstSecond+low, 0).In(location)
		_, offset := at.Zone()
		high = (low/eraSeconds + 1) * eraSeconds
		start, end := at.ZoneBounds()
		if end.After(at) {
			high = min(high, end.Unix()-firstSecond)
		} else if !end.IsZero() {
			// On the last day of a leap year, Go reports an end that has already come.
			high = min(high, low+24*3600)
		}
		for i, value := range []int64{low / eraSeconds, low, high, int64(offset), start.Unix() - firstSecond} {
			columns[i].Type, columns[i].Values = feature.Int64, append(columns[i].Values, value)
		}
	}
	return columns
}
