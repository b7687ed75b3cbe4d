// Package reduction maps several inputs to fewer dimensions.
package reduction

import (
	"cmp"
	"context"
	"errors"
	"strconv"

	"github.com/apache/arrow-go/v18/arrow"

	"fletching/feature"
	"fletching/groups/internal/common"
	"fletching/groups/models/internal/fitting"
	"fletching/groups/models/internal/numeric"
)

// maxInputs bounds the covariance matrix, whose eigenvectors take cubic time.
const maxInputs = 2048

// Group returns the family's group.
func Group() *feature.Group {
	algorithms := []string{"pca", "lda", "ica", "tsne", "isomap"}
	// One form for each, since {algorithm}_{dimension}d would be a near miss for every operation that ends in d.
	var forms []feature.Form
	for _, algorithm := range algorithms {
		forms = append(forms, feature.Form{Pattern: algorithm + "_{dimension}d", Sets: feature.Options{"algorithm": algorithm}})
	}
	return &feature.Group{
		Name: "dimensionality_reduction", Version: "1", Families: []string{"DimensionalityReductionFeatureGroup"}, Arity: feature.AnyNumber,
		Description: "The inputs in fewer dimensions, as ~dim1, ~dim2 and so on. Nulls take their column's mean, and the inputs are standardised",
		Examples: []feature.Example{
			{Name: "amount,fee,qty__pca_2d"},
			{Name: "amount,fee__lda_1d", Options: feature.Options{"target": "status"}},
		},
		Forms: forms,
		Options: []feature.Option{
			common.Choice("algorithm", "ica, tsne and isomap need scikit-learn. Only pca, lda and ica can be applied to new rows", algorithms...),
			common.Count("dimension", "The number of result columns, which is below the number of inputs"),
			{Name: "target", Kind: feature.FeatureName, FitOnly: true, Description: "The classes that lda separates; rows where it is null are not fitted on"},
			{
				Name: "pca_svd_solver", Kind: feature.TextValue, Values: []string{"auto", "full", "arpack", "randomized"}, Default: "auto",
				Description: "Accepted as in mloda; every value gives the exact components",
			},
			{Name: "ica_max_iter", Kind: feature.PositiveValue, Default: 200, Description: "The most rounds of ica"},
			{Name: "tsne_max_iter", Kind: feature.PositiveValue, Default: 250, Description: "The most rounds of tsne, from 250"},
			{Name: "tsne_n_iter_without_progress", Kind: feature.PositiveValue, Default: 50, Description: "The rounds without progress after which tsne stops"},
			{
				Name: "tsne_method", Kind: feature.TextValue, Values: []string{"barnes_hut", "exact"}, Default: "barnes_hut",
				Description: "How tsne finds its gradient; barnes_hut gives at most 3 dimensions",
			},
			{Name: "isomap_n_neighbors", Kind: feature.PositiveValue, Default: 5, Description: "The neighbours that isomap links each row to"},
		},
		Claims:     func(given func(string) bool) bool { return given("dimension") },
		Check:      check,
		BuildParts: build,
	}
}

func check(options feature.Options) error {
	switch algorithm := options.Text("algorithm"); {
	case algorithm == "lda" && !options.Has("target"):
		return errors.New("lda needs the option target, the feature that holds each row's class")
	case algorithm == "tsne" && options.Int("tsne_max_iter") < 250:
		return errors.New("option tsne_max_iter must be at least 250")
	case algorithm == "tsne" && options.Int("dimension") > 3 && options.Text("tsne_method") != "exact":
		return errors.New("tsne gives more than 3 dimensions only with tsne_method exact")
	}
	return nil
}

// request is one feature to reduce.
type request struct {
	call       *feature.Call
	inputs     fitting.Inputs
	algorithm  string
	dimensions int
	scikit     fitting.ScikitLearn
}

func build(call *feature.Call) ([]feature.Named, error) {
	inputs, err := fitting.InputsOf(call)
	r := request{call: call, inputs: inputs, algorithm: call.Text("algorithm"), dimensions: int(call.Int("dimension"))}
	switch {
	case err != nil:
		return nil, err
	case r.dimensions >= len(inputs):
		return nil, feature.Errorf(feature.Invalid, "it needs more inputs than its %d dimension(s), and has %d; join inputs with a comma", r.dimensions, len(inputs))
	case len(inputs) > maxInputs:
		return nil, feature.Errorf(feature.Exhausted, "it has %d inputs, above the limit of %d", len(inputs), maxInputs)
	}
	if r.scikit, err = fitting.ScikitLearnFor(call, "ica", "tsne", "isomap"); err != nil {
		return nil, err
	}
	describe := r.project
	if r.algorithm == "tsne" || r.algorithm == "isomap" {
		describe = r.embed
	}
	columns, err := describe()
	parts := make([]feature.Named, len(columns))
	for i, column := range columns {
		parts[i] = feature.Named{Name: "dim" + strconv.Itoa(i+1), Column: column}
	}
	return parts, err
}

// embed describes a reduction that has no state, and runs on whole columns.
func (r request) embed() ([]*feature.Column, error) {
	call, args := r.call, feature.Columns(r.inputs)
	limit, fewest := fitting.Limit{Algorithm: r.algorithm, Rows: 10_000, Instead: "use pca"}, r.dimensions+1
	settings := fitting.Settings{"dimensions": r.dimensions}
	if r.algorithm == "isomap" {
		settings["neighbours"], fewest = call.Int("isomap_n_neighbors"), max(fewest, int(call.Int("isomap_n_neighbors"))+1)
	} else {
		settings["rounds"], settings["patience"], settings["method"] = call.Int("tsne_max_iter"), call.Int("tsne_n_iter_without_progress"), call.Text("tsne_method")
		if limit.Rows = 200_000; call.Text("tsne_method") == "exact" {
			limit.Algorithm, limit.Rows = "exact tsne", 5_000
		}
	}
	if err := cmp.Or(fitting.OnlyItsOwnRows(call, r.algorithm, "use pca, lda or ica"), limit.Plan(args[0].Rows)); err != nil {
		return nil, err
	}
	return fitting.Several(call, call.Compute, r.dimensions, func(ctx context.Context, arrays []arrow.Array, rows numeric.Points) error {
		if err := cmp.Or(fitting.AtLeast(fewest, rows.Len()), limit.Check(rows.Len())); err != nil {
			return err
		}
		columns, scaling, err := r.inputs.Standardise(ctx, arrays)
		if err != nil {
			return err
		}
		embedded, err := r.scikit.Call(ctx, r.algorithm, settings, scaling.Points(columns))
		copy(rows.Values, embedded.Values)
		return err
	}, args...).Floats(), nil
}
