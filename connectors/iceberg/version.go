package iceberg

import (
	"encoding/json"
	"errors"
	"maps"
	"slices"
	"strconv"
	"time"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/iceberg-go"

	"fletching/connectors"
	"fletching/feature"
)

const (
	newestFormat = 3
	// firstPartitionField numbers the fields of the first format, which may state no IDs.
	firstPartitionField = 1000
)

// metadata is what reading needs of a table's metadata file.
type metadata struct {
	Format     int    `json:"format-version"`
	UUID       string `json:"table-uuid"`
	Location   string
	Properties map[string]string

	Schemas       []*iceberg.Schema
	CurrentSchema int             `json:"current-schema-id"`
	Specs         []partitionSpec `json:"partition-specs"`
	// The first format may have only these.
	OnlySchema *iceberg.Schema  `json:"schema"`
	OnlySpec   []partitionField `json:"partition-spec"`

	Snapshots       []snapshot
	CurrentSnapshot *int64 `json:"current-snapshot-id"`
	Log             []struct {
		ID     int64 `json:"snapshot-id"`
		Millis int64 `json:"timestamp-ms"`
	} `json:"snapshot-log"`
	Refs map[string]struct {
		ID   int64 `json:"snapshot-id"`
		Type string
	}
}

type snapshot struct {
	ID           int64  `json:"snapshot-id"`
	ManifestList string `json:"manifest-list"`
	Schema       *int   `json:"schema-id"`
	Key          string `json:"key-id"`
	Summary      map[string]string
}

type partitionSpec struct {
	ID     int32 `json:"spec-id"`
	Fields []partitionField
}

type partitionField struct {
	ID        int `json:"field-id"`
	Source    int `json:"source-id"`
	Transform string
}

// version is a table at one snapshot.
type version struct {
	metadata
	// snapshot is nil for a table that was never written to.
	snapshot *snapshot
	fields   []iceberg.NestedField
	// mapping gives IDs to the columns of files that were written without.
	mapping  []iceberg.MappedField
	identity string
}

func readVersion(name string, text []byte, spec connectors.Spec) (v *version, err error) {
	v = &version{}
	if err := json.Unmarshal(text, &v.metadata); err != nil && v.Format <= newestFormat {
		return nil, err
	}
	if v.Format > newestFormat {
		return nil, feature.Errorf(feature.BadData, "%s has format version %d, and only those up to %d are read", name, v.Format, newestFormat)
	}
	if len(v.Schemas) == 0 && v.OnlySchema != nil {
		v.Schemas, v.CurrentSchema = []*iceberg.Schema{v.OnlySchema}, v.OnlySchema.ID
	}
	if len(v.Specs) == 0 {
		v.Specs = []partitionSpec{{Fields: v.OnlySpec}}
	}
	for _, partitioning := range v.Specs {
		for i, field := range partitioning.Fields {
			if field.ID == 0 {
				partitioning.Fields[i].ID = firstPartitionField + i
			}
		}
	}
	id, travels, err := v.pick(name, spec)
	if err != nil {
		return nil, err
	}
	schemaID := v.CurrentSchema
	if id != nil {
		at := slices.IndexFunc(v.Snapshots, func(s snapshot) bool { return s.ID == *id })
		if at < 0 {
			return nil, feature.Errorf(feature.NotFound, "%s has no snapshot %d; it may have expired", name, *id)
		}
		if v.snapshot = new(v.Snapshots[at]); travels && v.snapshot.Schema != nil {
			schemaID = *v.snapshot.Schema
		}
	}
	at := slices.IndexFunc(v.Schemas, func(schema *iceberg.Schema) bool { return schema.ID == schemaID })
	if at < 0 {
		return nil, errors.New("its schema is missing")
	}
	v.fields, v.Snapshots, v.Log = v.Schemas[at].Fields(), nil, nil
	mapping := v.Properties["schema.name-mapping.default"]
	if mapping != "" {
		if err := json.Unmarshal([]byte(mapping), &v.mapping); err != nil {
			return nil, err
		}
	}
	schema, err := json.Marshal(v.Schemas[at])
	v.identity = feature.Fingerprint("iceberg", v.UUID, v.snapshot, string(schema), mapping)
	return v, err
}

// pick returns the snapshot to read, and whether it goes with its own schema and not today's.
func (m *metadata) pick(name string, spec connectors.Spec) (id *int64, travels bool, err error) {
	wanted := spec.Iceberg.Snapshot
	if ref, found := m.Refs[wanted]; found {
		return &ref.ID, ref.Type == "tag", nil
	}
	if number, err := strconv.ParseInt(wanted, 10, 64); err == nil {
		return &number, true, nil
	}
	if wanted != "" && wanted != "main" {
		return nil, false, feature.Unknown(feature.NotFound, "branch or tag", wanted, slices.Sorted(maps.Keys(m.Refs)))
	}
	if spec.Iceberg.AsOf == "" {
		if m.CurrentSnapshot != nil && *m.CurrentSnapshot != -1 {
			id = m.CurrentSnapshot
		}
		return id, false, nil
	}
	then, err := asOf(spec)
	for _, entry := range m.Log {
		if entry.Millis <= then.UnixMilli() {
			id = &entry.ID
		}
	}
	if id == nil && err == nil {
		err = feature.Errorf(feature.NotFound, "%s keeps no snapshot from %s or before", name, then.Format(time.RFC3339))
	}
	return id, true, err
}

// asOf reads a time without an offset in the source's zone.
func asOf(spec connectors.Spec) (then time.Time, err error) {
	zone, err := (&arrow.TimestampType{TimeZone: spec.Timezone}).GetZone()
	if spec.Iceberg.AsOf == "" || err != nil {
		return then, err
	}
	if then, _, ok := feature.ParseTime(spec.Iceberg.AsOf, zone); ok {
		return then, nil
	}
	return then, feature.Errorf(feature.Invalid, "as_of must be a time such as 2026-01-31T12:00:00Z, not %q", spec.Iceberg.AsOf)
}

// partitioning returns the fields by which a file was partitioned.
func (m *metadata) partitioning(id int32) ([]partitionField, error) {
	at := slices.IndexFunc(m.Specs, func(spec partitionSpec) bool { return spec.ID == id })
	if at < 0 {
		return nil, errors.New("a manifest names a partition spec that is missing")
	}
	return slices.DeleteFunc(slices.Clone(m.Specs[at].Fields), func(field partitionField) bool { return field.Transform == "void" }), nil
}

// fieldByID finds a top-level column, even one that has been dropped, in its widest type.
func (m *metadata) fieldByID(id int) (field iceberg.NestedField, found bool) {
	newest := -1
	for _, schema := range m.Schemas {
		for _, candidate := range schema.Fields() {
			if candidate.ID == id && schema.ID > newest {
				field, newest = candidate, schema.ID
			}
		}
	}
	return field, newest >= 0
}
