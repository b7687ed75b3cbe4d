package resolver

import (
	"errors"
	"maps"
	"slices"

	"fletching/feature"
)

// Report says how a request resolved, or how far it got.
type Report struct {
	Complete bool `json:"complete"`
	// Records has one entry for each resolved feature, inputs before what needs them.
	Records []Record `json:"records"`
	Failure
}

// Failure is an error as data.
type Failure struct {
	Code        feature.Code       `json:"code,omitempty"`
	Feature     string             `json:"feature,omitempty"`
	Message     string             `json:"message,omitempty"`
	NearMisses  []feature.NearMiss `json:"near_misses,omitzero"`
	Suggestions []string           `json:"suggestions,omitempty"`
	Candidates  []string           `json:"candidates,omitempty"`
}

// Record is one resolved feature.
type Record struct {
	Feature string `json:"feature"`
	Group   string `json:"group"`
	Domain  string `json:"domain"`
	// Requested is false for a feature that only another needs.
	Requested bool `json:"requested"`
	// Type is the Arrow type, of the first column if there are several.
	Type       string          `json:"type"`
	Source     string          `json:"source,omitempty"`
	Connection string          `json:"connection,omitempty"`
	Inputs     []string        `json:"inputs,omitempty"`
	Options    feature.Options `json:"options,omitempty"`

	Columns []*feature.Column `json:"-"`
}

// Answer says what one name resolves to.
type Answer struct {
	Name  string `json:"name"`
	Group string `json:"group,omitempty"`
	// Candidates are the groups or sources that fit the name: one if it resolves.
	Candidates  []string           `json:"candidates"`
	Record      *Record            `json:"record,omitempty"`
	Error       string             `json:"error,omitempty"`
	NearMisses  []feature.NearMiss `json:"near_misses,omitempty"`
	Suggestions []string           `json:"suggestions,omitempty"`
}

// ReportOf returns the report of a request that ended with err, which may be nil, before anything resolved.
func ReportOf(err error) Report {
	return Report{Records: []Record{}}.With(err)
}

// With returns the report with the outcome of a later stage.
func (r Report) With(err error) Report {
	if r.Complete, r.Failure = err == nil, (Failure{}); err == nil {
		return r
	}
	r.Code, r.Message, r.NearMisses = feature.CodeOf(err), err.Error(), []feature.NearMiss{}
	if fault, ok := errors.AsType[*feature.Error](err); ok {
		r.Feature, r.Suggestions, r.Candidates = fault.Feature, fault.Suggestions, fault.Candidates
		r.NearMisses = append(r.NearMisses, fault.NearMisses...)
	}
	return r
}

// Answer sums up the report of a request for one name.
func (r Report) Answer(name string) Answer {
	answer := Answer{Name: name, Candidates: append([]string{}, r.Candidates...), Error: r.Message, NearMisses: r.NearMisses, Suggestions: r.Suggestions}
	if i := slices.IndexFunc(r.Records, func(record Record) bool { return record.Requested && record.Feature == name }); i >= 0 && r.Complete {
		answer.Record, answer.Group, answer.Candidates = &r.Records[i], r.Records[i].Group, []string{r.Records[i].Group}
	}
	return answer
}

func (n *node) groupName() string {
	switch {
	case n.column != "":
		return SourceGroup
	case n.expression != nil:
		return ExprGroup
	}
	return n.group.Name
}

// record notes a feature, once, and tells the node where.
func (s *session) record(n *node, columns []feature.Named) {
	key, known := feature.Fingerprint(n.name, feature.IDs(feature.Columns(columns))), false
	if n.record, known = s.recorded[key]; known {
		return
	}
	record := Record{
		Feature: n.name, Group: n.groupName(), Domain: feature.DefaultDomain, Type: columns[0].Column.Type.String(),
		Connection: n.handle(), Columns: feature.Columns(columns),
	}
	if n.relation != nil {
		if record.Source = n.relation.Name; n.relation.inConnection() && record.Connection == "" {
			record.Connection = n.relation.Handle
		}
	}
	if n.candidate != nil {
		record.Domain, record.Options = n.group.domain(), n.raw
	}
	for _, input := range n.inputs {
		record.Inputs = append(record.Inputs, input.name)
	}
	s.recorded[key], n.record = len(s.records), len(s.records)
	s.records = append(s.records, record)
}

// forget drops the records from the nth on.
func (r *resolving) forget(n int) {
	r.records = r.records[:n]
	maps.DeleteFunc(r.recorded, func(_ string, at int) bool { return at >= n })
}

// Labels names the columns of the records, for explaining a plan.
func (r Report) Labels() []feature.Label {
	labels := make([]feature.Label, len(r.Records))
	for i, record := range r.Records {
		labels[i] = feature.Label{Name: record.Feature, Group: record.Group, Requested: record.Requested, Columns: record.Columns}
	}
	return labels
}
