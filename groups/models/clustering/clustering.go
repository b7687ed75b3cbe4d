// Package clustering labels each row with the cluster that its inputs fall in.
package clustering

import (
	"context"
	"encoding/json"
	"fmt"
	"strconv"

	"github.com/apache/arrow-go/v18/arrow"

	"fletching/feature"
	"fletching/groups/internal/common"
	"fletching/groups/models/internal/fitting"
	"fletching/groups/models/internal/numeric"
)

const (
	// auto is the k_value that leaves the number of clusters to the data.
	auto = "auto"
	// maxMeans bounds the k of kmeans, which compares its centres with one another.
	maxMeans         = 10_000
	maxProbabilities = 1000
)

// Group returns the family's group.
func Group() *feature.Group {
	return &feature.Group{
		Name: "clustering", Version: "1", Families: []string{"ClusteringFeatureGroup"}, Arity: feature.AnyNumber,
		Description: "The cluster of each row, numbered from 0 by first appearance. Nulls take their column's mean, and the inputs are standardised",
		Examples: []feature.Example{
			{Name: "amount&qty__cluster_kmeans_2"},
			{Name: "amount&qty__cluster_hierarchical_auto"},
			{Name: "amount&fee__cluster_kmeans_3", Options: feature.Options{"output_probabilities": true}},
		},
		Forms: []feature.Form{{Pattern: "cluster_{algorithm}_{k_value}"}},
		Options: []feature.Option{
			common.Choice("algorithm", "kmeans is the best of 10 starts; hierarchical and agglomerative are Ward's method; dbscan labels noise -1; "+
				"spectral and affinity need scikit-learn. Only kmeans and affinity can be applied to new rows",
				"kmeans", "hierarchical", "agglomerative", "dbscan", "spectral", "affinity"),
			{
				Name: "k_value", Kind: feature.AnyValue, Values: []string{"N", auto}, Required: true, Refine: parseK,
				Description: "The number of clusters, or auto for the best silhouette from 2 to 10. " +
					"For dbscan the radius is 1/N (auto: 0.5), and for affinity the damping is 0.5+0.3/N (auto: 0.5)",
			},
			{
				Name: "output_probabilities", Kind: feature.BoolValue, Default: false,
				Description: "Adds ~0, ~1 and so on: the softmax of minus the distance to each cluster's centre, or 0 and 1 for dbscan and affinity",
			},
		},
		Claims:     func(given func(string) bool) bool { return given("k_value") },
		BuildParts: build,
	}
}

// parseK returns a count, or auto.
func parseK(value any) (any, error) {
	if text, ok := value.(string); ok && text != auto {
		value = json.Number(text)
	}
	if k, ok := feature.Number(value).(int64); ok && k > 0 && k <= feature.MaxCount {
		return k, nil
	}
	if value == auto {
		return auto, nil
	}
	return nil, fmt.Errorf("must be auto or a whole number from 1 to %d, not %s", feature.MaxCount, feature.Show(value))
}

// request is one feature to cluster.
type request struct {
	call      *feature.Call
	inputs    fitting.Inputs
	algorithm string
	// k is 0 for auto.
	k             int
	probabilities bool
	scikit        fitting.ScikitLearn
}

func build(call *feature.Call) ([]feature.Named, error) {
	inputs, err := fitting.InputsOf(call)
	if err != nil {
		return nil, err
	}
	r := request{call: call, inputs: inputs, algorithm: call.Text("algorithm"), k: int(call.Int("k_value")), probabilities: call.Bool("output_probabilities")}
	switch {
	case r.algorithm == "kmeans" && r.k > maxMeans:
		return nil, feature.Errorf(feature.Exhausted, "kmeans makes at most %d clusters", maxMeans)
	case r.probabilities && r.counts() && r.k > maxProbabilities:
		return nil, errProbabilities(r.k)
	}
	if r.scikit, err = fitting.ScikitLearnFor(call, "spectral", "affinity"); err != nil {
		return nil, err
	}
	describe := r.inPlace
	if r.algorithm == "kmeans" || r.algorithm == "affinity" {
		describe = r.byCentres
	}
	label, probabilities, err := describe()
	parts := []feature.Named{{Column: label}}
	for i, column := range probabilities {
		parts = append(parts, feature.Named{Name: strconv.Itoa(i), Column: column})
	}
	return parts, err
}

// counts reports whether k_value is a number of clusters, rather than a setting that leaves that to the data.
func (r request) counts() bool { return r.algorithm != "dbscan" && r.algorithm != "affinity" }

func (r request) limit() fitting.Limit {
	limit := fitting.Limit{Algorithm: r.algorithm, Instead: "use kmeans"}
	switch r.algorithm {
	case "hierarchical", "agglomerative":
		limit.Rows = 100_000
	case "spectral":
		limit.Rows = 10_000
	case "affinity":
		limit.Rows = 5_000
	case "dbscan":
		// In few dimensions its tree keeps it close to linear.
		if len(r.inputs) > 6 {
			limit.Algorithm, limit.Rows = "dbscan on more than 6 inputs", 200_000
		}
	}
	return limit
}

// standardise checks the number of rows that are to be clustered, and returns them as points.
func (r request) standardise(ctx context.Context, arrays []arrow.Array) (points numeric.Points, scaling numeric.Scaling, err error) {
	rows := arrays[0].Len()
	if err = r.limit().Check(rows); err == nil && r.counts() {
		err = fitting.AtLeast(r.k, rows)
	}
	if err != nil {
		return points, scaling, err
	}
	columns, scaling, err := r.inputs.Standardise(ctx, arrays)
	if err != nil {
		return points, scaling, err
	}
	return scaling.Points(columns), scaling, nil
}

func errProbabilities(clusters int) error {
	return feature.Errorf(feature.Exhausted, "it has %d clusters, and output_probabilities gives at most %d columns; leave that option out", clusters, maxProbabilities)
}

// indicators returns a column for each cluster that is 1 on its rows, else 0.
func indicators(label *feature.Column, clusters int) ([]*feature.Column, error) {
	if clusters > maxProbabilities {
		return nil, errProbabilities(clusters)
	}
	columns := make([]*feature.Column, max(clusters, 1))
	for i := range columns {
		columns[i] = feature.ToFloat(feature.Indicator(label, int64(i)))
	}
	return columns, nil
}
