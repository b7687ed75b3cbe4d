package resolver_test

import (
	"context"
	"encoding/json"
	"fmt"
	"math"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/memory"
	"github.com/stretchr/testify/require"

	"fletching/compute/enginetest"
	"fletching/feature"
	"fletching/groups"
	"fletching/resolver"
)

// fixture resolves requests for a group that fits a number and holds it in Go code.
type fixture struct {
	*testing.T
	group    *feature.Group
	snapshot feature.Snapshot
	ctx      context.Context
	// learnt counts the fits, and state and resource are what the group was last given.
	learnt   int
	state    feature.Real
	resource any
}

func newFixture(t *testing.T) *fixture {
	table := enginetest.Table{Batch: enginetest.Generate(1, 10, "key", "f64", "text", "ts")}
	f := &fixture{T: t, ctx: t.Context()}
	f.snapshot.Sources = []feature.Source{{Name: "train", Handle: "train", Open: func(context.Context) (feature.Table, error) { return table, nil }}}
	f.group = &feature.Group{
		Name: "model", Version: "1", Forms: []feature.Form{{Pattern: "model"}},
		Options: []feature.Option{
			{Name: "setting", Kind: feature.AnyValue}, {Name: "depth", Kind: feature.PositiveValue, Default: 3}, {Name: "database", Kind: feature.ResourceName},
		},
		Build: func(call *feature.Call) *feature.Column {
			var err error
			f.resource = call.Resources["database"]
			if f.state, err = feature.Fitted(call, func() (feature.Real, error) { f.learnt++; return feature.Real(math.Inf(1)), nil }); err != nil {
				return feature.Failed(err)
			}
			return call.ComputeRows(feature.Float64, func(context.Context, memory.Allocator, []arrow.Array) (arrow.Array, error) { return nil, nil }, call.Input())
		},
	}
	return f
}

func (f *fixture) resolve(request feature.Request, password string) (*resolver.Resolution, resolver.Report, error) {
	r, err := resolver.New(resolver.Catalog{
		Groups: append(groups.Builtin(), f.group), Engines: []string{feature.Arrow}, Resources: map[string]any{"shop": password, "other": password},
	})
	require.NoError(f, err)
	return r.Resolve(f.ctx, f.snapshot, request)
}

func modelWith(options feature.Options) feature.Request {
	return feature.Request{Features: []feature.Spec{{Name: "f64__model", Options: options}}}
}

func (f *fixture) id(request feature.Request, password string) string {
	_, report, err := f.resolve(request, password)
	require.NoError(f, err)
	return report.Records[len(report.Records)-1].Columns[0].ID
}

// savedEntry is what users have on their disks. It must load in every later release.
const savedEntry = `[{"group":"model","version":"1","source":"train","options":{"setting":1.0},` +
	`"inputs":[{"name":"f64__ema_3","recipe":"ema(f64, order_by=ts, partition_by=key, span=3)"}],"types":["float64"],"state":[%s]}]`

func TestArtifactsKeepTheirFormat(t *testing.T) {
	f := newFixture(t)
	request := feature.Request{
		Features: feature.Names("train.f64__ema_3__model"), Artifacts: feature.Artifacts{Save: "a"},
		Options: feature.Options{"setting": 1.0, "depth": 3, "database": "shop", "partition_by": "key", "order_by": "train.ts"},
	}
	saved, _, err := f.resolve(request, "secret")
	require.NoError(t, err)
	require.Equal(t, feature.Artifact{"f64__ema_3__model": json.RawMessage(fmt.Sprintf(savedEntry, `"+Inf"`))}, saved.Fitted)

	request.Artifacts = feature.Artifacts{Load: "a"}
	load := func(state string) {
		f.snapshot.Loaded = feature.Artifact{"f64__ema_3__model": json.RawMessage(fmt.Sprintf(savedEntry, state))}
	}
	load("2")
	two := f.id(request, "secret")
	load("3")
	require.NotEqual(t, two, f.id(request, "secret"), "the state is part of a column's fingerprint")
	require.Equal(t, []any{1, feature.Real(3)}, []any{f.learnt, f.state})

	for _, state := range []string{"", `{"a":1}`, "]"} {
		load(state)
		_, _, err = f.resolve(request, "secret")
		require.ErrorContains(t, err, "damaged")
	}
	load("2")
	f.group.Version = "2"
	_, _, err = f.resolve(request, "secret")
	require.ErrorContains(t, err, `by version "1" of the group model, not version "2"`)
}

func TestFitsAreRememberedOnlyUnderAVersion(t *testing.T) {
	for version, fits := range map[string]int{"1": 2, "": 3} {
		f, kept := newFixture(t), map[string]json.RawMessage{}
		f.group.Version = version
		f.ctx = feature.WithMemo(f.ctx, func(_ context.Context, key string, learn func() (json.RawMessage, error)) (_ json.RawMessage, err error) {
			if kept[key] == nil {
				kept[key], err = learn()
			}
			return kept[key], err
		})
		for _, name := range []string{"f64__model", "f64__model", "key__model"} {
			f.id(feature.Request{Features: feature.Names(name)}, "")
		}
		require.Equal(t, fits, f.learnt)
	}
}

func TestSettingsAreTypedAtAnyDepth(t *testing.T) {
	f, ids := newFixture(t), map[string]any{}
	for _, setting := range []any{
		1, 1.0, "1", true, []int{1}, []float64{1}, []string{"1"}, []int{1, 2}, []int{2, 1},
		map[string][]int{"a": {1}}, map[string][]float32{"a": {1}}, map[string]any{"a": []any{"1"}},
	} {
		id := f.id(modelWith(feature.Options{"setting": setting}), "")
		require.NotContains(t, ids, id, "%#v", setting)
		ids[id] = setting
	}
	require.Contains(t, ids, f.id(modelWith(feature.Options{"setting": []any{json.Number("1.0")}}), ""))
}

func TestResourcesAreNamedAndNeverShown(t *testing.T) {
	f := newFixture(t)
	named := f.id(modelWith(feature.Options{"database": "shop"}), "old secret")
	require.Equal(t, "old secret", f.resource)
	require.Equal(t, named, f.id(modelWith(feature.Options{"database": "shop"}), "new secret"))
	require.NotEqual(t, named, f.id(modelWith(feature.Options{"database": "other"}), "new secret"))

	for _, c := range []struct {
		options feature.Options
		message string
	}{
		{feature.Options{"database": map[string]any{"resource": "shop"}}, ""},
		{feature.Options{"database": "postgres://app:secret@db"}, "option database is a resource, not a setting"},
		{feature.Options{"database": map[string]any{"password": "secret"}}, "option database is a resource, not a setting"},
		{feature.Options{"setting": map[string]any{"resource": "shop"}}, `option setting is a setting, which is hashed and stored, so it cannot take the resource "shop"`},
	} {
		_, report, err := f.resolve(modelWith(c.options), "secret")
		require.Equal(t, c.message == "", err == nil)
		require.Contains(t, report.Message, c.message)
		shown, err := json.Marshal(report)
		require.NoError(t, err)
		require.NotContains(t, string(shown), "secret")
	}
}

func TestOrderedGroupNeedsATimingAtAPointInTime(t *testing.T) {
	f := newFixture(t)
	f.group.Options = []feature.Option{{Name: "partition_by", Kind: feature.FeatureList}, {Name: "order_by", Kind: feature.FeatureName}}
	f.group.Build = func(call *feature.Call) *feature.Column {
		return feature.Over(feature.Statistic{Kind: feature.Shift, N: 1}, call.Input(), feature.Layout{Order: call.Reference("order_by")}, feature.Frame{})
	}
	resolve := func(name string) error {
		_, _, err := f.resolve(feature.Request{
			Features: feature.Names(name), Options: feature.Options{"order_by": "ts"},
			At: &feature.At{Source: "train", On: feature.NameList{"key"}, TimeColumn: "ts"},
		}, "")
		return err
	}
	require.ErrorContains(t, resolve("train.f64__model"), "give its group a Timing")
	require.NoError(t, resolve("train.f64__model__sum_7_day_window"))
	f.group.Timing = feature.AtLatestRow
	require.NoError(t, resolve("train.f64__model"))

	f.group.Build = func(*feature.Call) *feature.Column { return nil }
	require.ErrorContains(t, resolve("train.f64__model"), `group "model" built no column`)
}
