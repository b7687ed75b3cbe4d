package feature

import (
	"cmp"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/agnivade/levenshtein"
)

const (
	minSimilarity  = 0.5
	maxSuggestions = 5
	maxListed      = 12
)

// Similar returns up to five of the known names that resemble name, closest first.
func Similar(name string, known []string) []string {
	scores := map[string]float64{}
	var similar []string
	for _, other := range known {
		if _, seen := scores[other]; seen || other == name {
			continue
		}
		if scores[other] = similarity(name, other); scores[other] >= minSimilarity {
			similar = append(similar, other)
		}
	}
	slices.SortFunc(similar, func(a, b string) int {
		return cmp.Or(cmp.Compare(scores[b], scores[a]), cmp.Compare(a, b))
	})
	return similar[:min(len(similar), maxSuggestions)]
}

func similarity(a, b string) float64 {
	lengthA, lengthB := utf8.RuneCountInString(a), utf8.RuneCountInString(b)
	longest := float64(max(lengthA, lengthB))
	if float64(min(lengthA, lengthB)) < minSimilarity*longest {
		return 0
	}
	return 1 - float64(levenshtein.ComputeDistance(strings.ToLower(a), strings.ToLower(b)))/longest
}

// Unknown reports a name that is not among the known ones, with the nearest of them or else a list.
func Unknown(code Code, kind, name string, known []string) *Error {
	fault := Errorf(code, "unknown %s %q", kind, name)
	if fault.Suggestions = Similar(name, known); len(fault.Suggestions) == 0 && len(known) > 0 {
		fault.Message += "; use one of " + List(known)
	}
	return fault
}

// List quotes names for a message, cutting a long list short.
func List(names []string) string {
	quoted := make([]string, min(len(names), maxListed))
	for i := range quoted {
		quoted[i] = strconv.Quote(names[i])
	}
	text := strings.Join(quoted, ", ")
	if len(names) > maxListed {
		text += " and " + strconv.Itoa(len(names)-maxListed) + " more"
	}
	return text
}

func didYouMean(names []string) string {
	if len(names) == 0 {
		return ""
	}
	return "; did you mean " + List(names) + "?"
}
