package events

import (
	"bytes"
	"fmt"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/apache/arrow-go/v18/arrow"

	"fletching/connectors"
	"fletching/feature"
	"fletching/internal/jsonscan"
)

// The values of event_source.
const (
	game      = "GAME"
	generated = "GENERATED"
)

// noIndex sorts after every index.
const noIndex = math.MaxInt64

// event is a row that has been read. It is valid until the next.
type event struct {
	// text has the fields that are text, where null is empty.
	text        [fieldCount][]byte
	time, index int64
	// members has each one's value, as appendValue spells it.
	members [][]byte
}

// faults counts the rows that were skipped, and describes the first few.
type faults struct {
	Count int64    `json:"count"`
	First []string `json:"first,omitempty"`
}

const describedFaults = 5

func (f *faults) add(more faults) {
	f.Count += more.Count
	f.First = append(f.First, more.First[:min(len(more.First), describedFaults-len(f.First))]...)
}

// rowReader makes events of the rows of one block.
type rowReader struct {
	*origin
	block
	sieve   *sieve
	members []member
	// replaced are the generated events that detectors make anew.
	replaced []string

	event      event
	kinds      []kinds
	skipped    faults
	vocabulary vocabulary

	cells           [][]byte
	objects, values objects
	// spelled holds what the event's text is made of, where that is not a cell.
	spelled, merged []byte
	offsets         map[string][]byte
}

// each passes on the events that are chosen.
func (r *rowReader) each(use func(*event)) error {
	r.event.members, r.kinds, r.offsets = make([][]byte, len(r.members)), make([]kinds, len(r.members)), map[string][]byte{}
	r.vocabulary = newVocabulary()
	for row := range r.rows {
		chosen, flaw := false, row.Flaw
		if flaw == "" {
			r.cells, r.spelled, r.objects.out = row.Cells, r.spelled[:0], r.objects.out[:0]
			chosen, flaw = r.read(row.Line <= sampledRows)
		}
		switch {
		case flaw == "" && chosen:
			use(&r.event)
		case flaw == "":
		case r.sieve.skipBadRows:
			r.skipped.add(faults{1, []string{r.describe(row.Line, flaw)}})
		default:
			return feature.Errorf(feature.BadData, "%s; correct it, or ask to skip such rows with skip_bad_rows", r.describe(row.Line, flaw))
		}
	}
	return nil
}

func (r *rowReader) describe(row int64, flaw string) string {
	// A table's rows have no lines to look for.
	if session := r.event.text[sessionID]; r.files == nil && len(session) > 0 {
		return fmt.Sprintf("%s, in session %s, %s", r.place(row), connectors.Clip(string(session)), flaw)
	}
	return r.place(row) + " " + flaw
}

func unreadable(f field, cell []byte, wanted string) string {
	return fmt.Sprintf("has the %s %q, which is not %s", f, connectors.Clip(string(cell[:min(len(cell), 60)])), wanted)
}

var textFields = [...]field{sessionID, userID, appID, eventName, logVersion, appVersion, appBranch, eventSource, timeOffset}

// read tests the filters as early as it can, so that a fault in a row that a backend could have skipped goes unnoticed everywhere.
func (r *rowReader) read(sampled bool) (chosen bool, flaw string) {
	e := &r.event
	for _, f := range textFields {
		if f == sessionID || f == userID {
			e.text[f] = r.id(f)
		} else {
			e.text[f] = r.joined(f)
		}
		if !r.sieve.text[f].pass(e.text[f]) {
			return false, ""
		}
	}
	if flaw = r.readTime(); flaw != "" || !r.sieve.times.pass(e.time) {
		return false, flaw
	}
	if flaw = r.checkText(); flaw != "" || string(e.text[eventSource]) == generated && slices.Contains(r.replaced, string(e.text[eventName])) {
		return false, flaw
	}
	e.index = noIndex
	if cell := r.joined(eventIndex); cell != nil {
		var ok bool
		if e.index, ok = parseWhole(cell); !ok {
			return false, unreadable(eventIndex, cell, "a whole number")
		}
	}
	holds, newName := r.vocabulary.holdsOf(e.text[eventName], len(r.members))
	for _, f := range objectFields {
		if flaw = r.readObject(f, holds); flaw != "" {
			return false, flaw
		}
		if (sampled || newName) && len(r.members) > 0 {
			r.vocabulary.sample(f.String(), e.text[f])
		}
	}
	for i, value := range e.members {
		if len(value) > 0 {
			r.kinds[i] |= kinds(value[0])
		}
	}
	return true, ""
}

// cell returns an input's text, or nil for a null.
func (r *rowReader) cell(in input) []byte {
	cell := r.cells[in.column]
	if in.path != nil {
		if r.values.out = r.values.out[:0]; !r.values.read(cell) {
			return nil
		}
		start, kind, value := len(r.spelled), kinds(0), r.values.find(in.path)
		if found, met := r.vocabulary.Mapped[in.name]; !found {
			if r.vocabulary.Mapped[in.name] = value != nil; !met {
				column, _, _ := strings.Cut(in.name, ".")
				r.vocabulary.sample(column, r.values.out)
			}
		}
		if r.spelled, kind = appendValue(r.spelled, value); kind == 0 {
			return nil
		}
		cell = r.spelled[start+1:]
	}
	if isNull(cell) {
		return nil
	}
	return cell
}

// joined returns a field's cells with dots between them, or else its fallback.
func (r *rowReader) joined(f field) (text []byte) {
	for _, in := range r.inputs[f] {
		if cell := r.cell(in); text == nil {
			text = cell
		} else if cell != nil {
			start := len(r.spelled)
			r.spelled = append(append(append(r.spelled, text...), '.'), cell...)
			text = r.spelled[start:]
		}
	}
	if text == nil {
		return r.fallbacks[f]
	}
	return text
}

func (r *rowReader) readTime() (flaw string) {
	from := r.inputs[timestamp]
	cell, ok := r.cell(from[0]), false
	if r.event.time, ok = parseTime(cell, r.zone); cell == nil {
		return "has no timestamp"
	} else if !ok {
		return unreadable(timestamp, cell, "a time such as 2023-02-01 16:16:44.589 (for another order, set the source's date_format)")
	}
	if len(from) == 1 {
		return ""
	}
	if cell = r.cell(from[1]); cell != nil {
		millis, ok := parseWhole(cell)
		if !ok || millis < 0 || millis > 999 {
			return fmt.Sprintf("has the milliseconds %.20q, which are not from 0 to 999", cell)
		}
		r.event.time += 1000 * millis
	}
	return ""
}

var gameText, generatedText = []byte(game), []byte(generated)

func (r *rowReader) checkText() (flaw string) {
	text := &r.event.text
	for _, f := range textFields {
		switch {
		case text[f] == nil && f.required():
			return "has no " + f.String()
		case !utf8.Valid(text[f]):
			return "has a " + f.String() + " that is not UTF-8 text"
		case (f == sessionID || f == userID) && isRounded(text[f]):
			return unreadable(f, text[f], "exact, since a spreadsheet or a column of floats has rounded it")
		}
	}
	switch source := text[eventSource]; {
	case bytes.EqualFold(source, gameText):
		text[eventSource] = gameText
	case bytes.EqualFold(source, generatedText), bytes.EqualFold(source, []byte("DETECTOR")):
		text[eventSource] = generatedText
	default:
		return unreadable(eventSource, source, "GAME or GENERATED")
	}
	if cell := text[timeOffset]; cell != nil {
		if text[timeOffset] = r.offsets[string(cell)]; text[timeOffset] == nil {
			spelled, ok := spellOffset(cell)
			if !ok {
				return unreadable(timeOffset, cell, "a zone such as UTC-05:00, a duration or a number")
			}
			text[timeOffset] = []byte(spelled)
			r.offsets[string(cell)] = text[timeOffset]
		}
	}
	return ""
}

var roundedID = regexp.MustCompile(`^(\d([.,]\d+)?[eE]\+\d\d|\d{16,}\.0)$`)

// isRounded knows an id such as 2.30002E+16, or a float too long to be exact.
func isRounded(id []byte) bool {
	return (jsonscan.Is(id, max(len(id)-3, 0), '+') || bytes.HasSuffix(id, []byte(".0"))) && roundedID.Match(id)
}

// id drops the fraction that a column of floats has given a whole number. Text in a table stays as a filter finds it there.
func (r *rowReader) id(f field) []byte {
	id := r.joined(f)
	whole, cut := bytes.CutSuffix(id, []byte(".0"))
	if cut && len(whole) <= exactDigits && jsonscan.Digits(whole, 0) == len(whole) && len(r.inputs[f]) == 1 &&
		(r.types == nil || arrow.IsFloating(r.types[r.inputs[f][0].column].ID())) {
		return whole
	}
	return id
}

// readObject also notes which members the event holds.
func (r *rowReader) readObject(f field, holds []bool) (flaw string) {
	var cell []byte
	if from := r.inputs[f]; len(from) > 0 && from[0].key == "" {
		cell = r.cell(from[0])
	} else if cell, flaw = r.merge(f); flaw != "" {
		return flaw
	}
	start := len(r.objects.out)
	if !utf8.Valid(cell) || !r.objects.read(cell) {
		return unreadable(f, cell, "a JSON object")
	}
	r.event.text[f] = r.objects.out[start:]
	for i, m := range r.members {
		if !slices.Contains(m.objects, f) {
			continue
		}
		found := r.objects.find(m.path)
		holds[i] = holds[i] || found != nil
		if value, kind := appendValue(r.event.members[i][:0], found); kind != 0 || f == m.objects[0] {
			r.event.members[i] = value
		}
	}
	return ""
}

// merge makes one object of some columns. Objects give their members, and other values sit under their keys, and win.
func (r *rowReader) merge(f field) (object []byte, flaw string) {
	r.merged = append(r.merged[:0], '{')
	for _, objectsNow := range []bool{true, false} {
		for _, in := range r.inputs[f] {
			cell := r.cell(in)
			if cell == nil || objectsNow != jsonscan.Is(bytes.TrimSpace(cell), 0, '{') {
				continue
			}
			if r.values.out = r.values.out[:0]; !objectsNow {
				r.merged = r.appendScalar(append(appendQuoted(r.merged, []byte(in.key)), ':'), in, cell)
			} else if !r.values.read(cell) {
				return nil, unreadable(f, cell, "a JSON object")
			} else if r.merged = append(r.merged, r.values.out[1:len(r.values.out)-1]...); len(r.values.entries) == 0 {
				continue
			}
			r.merged = append(r.merged, ',')
		}
	}
	r.merged = append(bytes.TrimSuffix(r.merged, []byte(",")), '}')
	return r.merged, ""
}

func (r *rowReader) appendScalar(to []byte, in input, cell []byte) []byte {
	number := isNumber(cell)
	if r.types == nil || in.path != nil {
		// Without a type, only what a double holds exactly is taken for a number.
		if number && jsonscan.Digits(cell, 1) <= exactDigits {
			return append(to, cell...)
		}
		return appendQuoted(to, cell)
	}
	switch t := r.types[in.column]; {
	case number && feature.IsNumber(t), t.ID() == arrow.BOOL, arrow.IsNested(t.ID()):
		return append(to, cell...)
	case t.ID() == arrow.TIMESTAMP:
		// Databases differ in whether the same column has a zone.
		if micros, ok := parseTime(cell, r.zone); ok {
			return strconv.AppendQuote(to, timeOf(micros).Format("2006-01-02T15:04:05.999999"))
		}
	}
	return appendQuoted(to, cell)
}
