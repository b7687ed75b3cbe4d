package events

import (
	"cmp"
	"encoding/json"
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	"fletching/feature"
)

// Filter chooses events. An event must pass every choice.
type Filter struct {
	Sessions    Choice `json:"sessions,omitzero"`
	Players     Choice `json:"players,omitzero"`
	Apps        Choice `json:"apps,omitzero"`
	Events      Choice `json:"events,omitzero"`
	Dates       Choice `json:"dates,omitzero"`
	Index       Choice `json:"index,omitzero"`
	Codes       Choice `json:"codes,omitzero"`
	LogVersions Choice `json:"log_versions,omitzero"`
	AppVersions Choice `json:"app_versions,omitzero"`
	Branches    Choice `json:"branches,omitzero"`
	SkipBadRows bool   `json:"skip_bad_rows,omitempty"`
}

// Choice passes the values that are included, if it includes any, and are not excluded. In JSON, bare values are included.
type Choice struct {
	Include *Values `json:"include,omitempty"`
	Exclude *Values `json:"exclude,omitempty"`
}

// Values are a list, or else a range with its ends. Empty text stands for null in a list, and for no end.
type Values struct {
	List     []string
	Min, Max string
}

// ParseFilter refuses unknown fields.
func ParseFilter(given feature.EventFilter) (filter Filter, err error) {
	text, err := json.Marshal(given)
	if err == nil && given != nil {
		err = feature.DecodeJSON(text, &filter)
	}
	if err == nil {
		_, err = newSieve(filter)
	}
	return filter, within("the event filter", err)
}

// UnmarshalJSON implements json.Unmarshaler.
func (c *Choice) UnmarshalJSON(data []byte) error {
	type fields Choice
	var keys map[string]json.RawMessage
	if json.Unmarshal(data, &keys) == nil && keys["min"] == nil && keys["max"] == nil {
		if keys == nil {
			return nil
		}
		return feature.DecodeJSON(data, (*fields)(c))
	}
	return json.Unmarshal(data, &c.Include)
}

type ends struct {
	Min scalar `json:"min,omitempty"`
	Max scalar `json:"max,omitempty"`
}

// UnmarshalJSON implements json.Unmarshaler.
func (v *Values) UnmarshalJSON(data []byte) (err error) {
	list := make([]scalar, 1)
	switch data[0] {
	case '{':
		var given ends
		err = feature.DecodeJSON(data, &given)
		v.Min, v.Max = string(given.Min), string(given.Max)
		return err
	case '[':
		err = json.Unmarshal(data, &list)
	default:
		err = json.Unmarshal(data, &list[0])
	}
	v.List = make([]string, len(list))
	for i, value := range list {
		v.List[i] = string(value)
	}
	return err
}

// MarshalJSON implements json.Marshaler.
func (v Values) MarshalJSON() ([]byte, error) {
	if v.List != nil {
		return json.Marshal(v.List)
	}
	return json.Marshal(ends{scalar(v.Min), scalar(v.Max)})
}

// scalar is text, or a number with all its digits.
type scalar string

func (s *scalar) UnmarshalJSON(data []byte) (err error) {
	if *s = ""; isNumber(data) {
		*s = scalar(data)
	} else if json.Unmarshal(data, (*string)(s)) != nil {
		return feature.Errorf(feature.Invalid, "a value must be text, a number or null, not %.40s", data)
	}
	if isNull([]byte(*s)) {
		*s = ""
	}
	return nil
}

// tests are all passed by a value that is chosen.
type tests[T any] []func(T) bool

func (all tests[T]) pass(value T) bool {
	for _, test := range all {
		if !test(value) {
			return false
		}
	}
	return true
}

// add appends a choice, given a way to make the test of whether a value is among some.
func (all *tests[T]) add(name string, choice Choice, among func(Values) (func(T) bool, error)) error {
	for i, values := range []*Values{choice.Include, choice.Exclude} {
		if values == nil {
			continue
		}
		test, err := among(*values)
		if err != nil {
			return within(name, err)
		}
		*all = append(*all, func(value T) bool { return test(value) == (i == 0) })
	}
	return nil
}

// sieve is some filters, ready to apply.
type sieve struct {
	filters []Filter
	// text has the tests of the fields that are text, where null is empty.
	text         [fieldCount]tests[[]byte]
	times, index tests[int64]
	skipBadRows  bool
}

func newSieve(filters ...Filter) (*sieve, error) {
	s := &sieve{filters: filters}
	for _, f := range filters {
		s.skipBadRows = s.skipBadRows || f.SkipBadRows
		if err := cmp.Or(
			s.text[sessionID].add("sessions", f.Sessions, amongNames),
			s.text[userID].add("players", f.Players, amongNames),
			s.text[appID].add("apps", f.Apps, amongNames),
			s.text[eventName].add("events", f.Events, amongNames),
			s.text[eventName].add("codes", f.Codes, amongCodes),
			s.text[logVersion].add("log_versions", f.LogVersions, amongVersions),
			s.text[appVersion].add("app_versions", f.AppVersions, amongVersions),
			s.text[appBranch].add("branches", f.Branches, amongVersions),
			s.times.add("dates", f.Dates, amongDates),
			s.index.add("index", f.Index, amongNumbers),
		); err != nil {
			return nil, err
		}
	}
	return s, nil
}

// withoutNames leaves the events' names to be tested after detectors have seen them all.
func (s sieve) withoutNames() *sieve {
	s.text[eventName], s.filters = nil, slices.Clone(s.filters)
	for i := range s.filters {
		s.filters[i].Events, s.filters[i].Codes = Choice{}, Choice{}
	}
	return &s
}

func amongNames(v Values) (func([]byte) bool, error) {
	if v.List == nil {
		return nil, feature.Errorf(feature.Invalid, "it takes a list, not a range")
	}
	set := map[string]bool{}
	for _, name := range v.List {
		set[name] = true
	}
	return func(name []byte) bool { return set[string(name)] }, nil
}

func amongVersions(v Values) (func([]byte) bool, error) {
	listed, low, high := map[version]bool{}, parseVersion(v.Min), parseVersion(v.Max)
	for _, text := range v.List {
		listed[parseVersion(text)] = true
	}
	if v.Min != "" && v.Max != "" && low.compare(high) > 0 {
		return nil, v.reversed()
	}
	return func(text []byte) bool {
		found := parseVersion(string(text))
		if v.List != nil {
			return listed[found]
		}
		return len(text) > 0 && (v.Min == "" || found.compare(low) >= 0) && (v.Max == "" || found.compare(high) <= 0)
	}, nil
}

func (v Values) reversed() error {
	return feature.Errorf(feature.Invalid, "its min, %s, lies above its max, %s", v.Min, v.Max)
}

// interval is the numbers from low to high inclusive.
type interval struct{ low, high int64 }

// intervals reads each value as the numbers that it stands for.
func (v Values) intervals(read func(string) (interval, error)) (all []interval, err error) {
	for _, text := range v.List {
		one, err := read(text)
		if err != nil {
			return nil, err
		}
		all = append(all, one)
	}
	if v.List != nil {
		return all, nil
	}
	from, to := interval{low: math.MinInt64}, interval{high: math.MaxInt64}
	if v.Min != "" {
		from, err = read(v.Min)
	}
	if v.Max != "" && err == nil {
		to, err = read(v.Max)
	}
	if err == nil && from.low > to.high {
		err = v.reversed()
	}
	return []interval{{from.low, to.high}}, err
}

func (v Values) among(read func(string) (interval, error)) (func(int64) bool, error) {
	all, err := v.intervals(read)
	return func(n int64) bool {
		return slices.ContainsFunc(all, func(one interval) bool { return one.low <= n && n <= one.high })
	}, err
}

func amongNumbers(v Values) (func(int64) bool, error) {
	return v.among(func(text string) (interval, error) {
		n, ok := parseWhole([]byte(text))
		if !ok {
			return interval{}, feature.Errorf(feature.Invalid, "%q is no whole number", text)
		}
		return interval{n, n}, nil
	})
}

// amongCodes tests the number that ends a name such as CUSTOM.3.
func amongCodes(v Values) (func([]byte) bool, error) {
	among, err := amongNumbers(v)
	return func(name []byte) bool {
		code, ok := parseWhole(name[strings.LastIndexByte(string(name), '.')+1:])
		return ok && among(code)
	}, err
}

func amongDates(v Values) (func(int64) bool, error) { return v.among(readDate) }

// readDate takes a date for the whole of that day.
func readDate(text string) (interval, error) {
	micros, ok := parseTime([]byte(text), time.UTC)
	switch {
	case !ok:
		return interval{}, feature.Errorf(feature.Invalid, "%q is no date; write one as 2023-02-01, or a time as 2023-02-01T16:30:00", text)
	case strings.ContainsAny(text, "-/") && !strings.Contains(text, ":"):
		return interval{micros, micros + dayMicros - 1}, nil
	}
	return interval{micros, micros}, nil
}

// period returns times between which all chosen events lie.
func (s *sieve) period() interval {
	period := interval{math.MinInt64, math.MaxInt64}
	for _, f := range s.filters {
		if f.Dates.Include == nil {
			continue
		}
		all, _ := f.Dates.Include.intervals(readDate)
		for i := 1; i < len(all); i++ {
			all[0] = interval{min(all[0].low, all[i].low), max(all[0].high, all[i].high)}
		}
		if len(all) > 0 {
			period = interval{max(period.low, all[0].low), min(period.high, all[0].high)}
		}
	}
	return period
}

// within says where a mistake lies.
func within(place string, err error) error {
	if err == nil {
		return nil
	}
	if fault, ours := err.(*feature.Error); ours { //nolint:errorlint // A wrapped one has said where already.
		told := *fault
		told.Message = place + ": " + told.Message
		return &told
	}
	return fmt.Errorf("%s: %w", place, err)
}
