package feature

import (
	"encoding/json"
	"fmt"
	"regexp"
	"strconv"
	"time"
)

// RequestSource is the name of the table that a request looks from: its at table, or a live call's batch.
const RequestSource = "request"

// At asks for features as they were known at the time of each row of a table.
type At struct {
	// Source names the table. In a live call it is left out, and the table is the batch.
	Source     string   `json:"source,omitempty"`
	On         NameList `json:"on,omitzero"`
	TimeColumn string   `json:"time_column,omitempty"`
	// Timezone is the zone of the table's timestamps that have none.
	Timezone string `json:"timezone,omitempty"`
	// AllowExactMatches is false to leave out rows at exactly that time.
	AllowExactMatches *bool `json:"allow_exact_matches,omitempty"`
}

// Link says how the rows of two sources belong together.
type Link struct {
	// Type is inner, left, right, outer, append, union or asof.
	Type     string   `json:"type"`
	Left     string   `json:"left"`
	Right    string   `json:"right"`
	On       NameList `json:"on,omitempty"`
	LeftOn   NameList `json:"left_on,omitempty"`
	RightOn  NameList `json:"right_on,omitempty"`
	Validate string   `json:"validate,omitempty"`

	LeftTimeColumn    string    `json:"left_time_column,omitempty"`
	RightTimeColumn   string    `json:"right_time_column,omitempty"`
	Direction         Direction `json:"direction,omitempty"`
	Tolerance         any       `json:"tolerance,omitempty"`
	AllowExactMatches *bool     `json:"allow_exact_matches,omitempty"`
	CoerceTimeColumns bool      `json:"coerce_time_columns,omitempty"`
}

// NameList is a list of names. In JSON it may also be one name.
type NameList []string

// UnmarshalJSON implements json.Unmarshaler.
func (l *NameList) UnmarshalJSON(data []byte) error {
	if data[0] == '"' {
		data = fmt.Appendf(nil, "[%s]", data)
	}
	return json.Unmarshal(data, (*[]string)(l))
}

// UnmarshalJSON implements json.Unmarshaler.
func (a *At) UnmarshalJSON(data []byte) error {
	type fields At
	return decodeObject(data, (*fields)(a))
}

// UnmarshalJSON implements json.Unmarshaler.
func (l *Link) UnmarshalJSON(data []byte) error {
	type fields Link
	return decodeObject(data, (*fields)(l))
}

var (
	durationSyntax = regexp.MustCompile(`^(\d+(?:\.\d+)?)(ns|us|ms|s|m|h|d|w)$`)
	durationUnits  = map[string]time.Duration{"d": 24, "w": 7 * 24}
)

// ParseDuration reads a span such as 500ms, 90s, 15m, 12h, 30d or 2w.
func ParseDuration(text string) (time.Duration, error) {
	if found := durationSyntax.FindStringSubmatch(text); found != nil {
		hours, long := durationUnits[found[2]]
		if long {
			count, _ := strconv.ParseFloat(found[1], 64)
			text = strconv.FormatFloat(count*float64(hours), 'f', -1, 64) + "h"
		}
		if span, err := time.ParseDuration(text); err == nil {
			return span, nil
		}
	}
	return 0, fmt.Errorf("must be a duration of up to 290 years, such as 90s, 15m, 12h or 30d, not %q", text)
}

// ParseTolerance reads a duration, or a number for times that are numbers.
func ParseTolerance(value any) (Tolerance, error) {
	if text, ok := value.(string); ok {
		return ParseDuration(text)
	}
	if number := Number(value); number != nil && value.(json.Number)[0] != '-' {
		return number, nil
	}
	return nil, fmt.Errorf("must be a duration such as 30d, or a number that is not negative, not %s", Show(value))
}
