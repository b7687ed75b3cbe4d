package feature

import (
	"strings"
	"time"

	"github.com/apache/arrow-go/v18/arrow"
)

// ZoneNamed finds a zone such as Europe/Paris or +02:00, or UTC for no name. It refuses the server's own, which must never matter.
func ZoneNamed(name string) (zone *time.Location, known bool) {
	zone, err := (&arrow.TimestampType{TimeZone: name}).GetZone()
	return zone, err == nil && name != "Local" && name != "localtime"
}

// ParseTime reads an ISO 8601 date or time in a request or a declaration. Unless it has an offset, it is in zone.
func ParseTime(text string, zone *time.Location) (moment time.Time, hasOffset, ok bool) {
	for _, layout := range []string{time.RFC3339, "2006-01-02T15:04Z07:00", "2006-01-02T15:04:05", "2006-01-02T15:04", time.DateOnly} {
		if moment, err := time.ParseInLocation(layout, strings.Replace(text, " ", "T", 1), zone); err == nil {
			return moment, strings.Contains(layout, "Z"), true
		}
	}
	return moment, false, false
}
