package fitting

import (
	"context"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/memory"

	"fletching/feature"
	"fletching/groups/models/internal/numeric"
	"fletching/internal/batches"
	"fletching/internal/vector"
)

// Settings are the keyword arguments of a function in python/fletching/_models.py.
type Settings map[string]any

// ScikitLearn is the installation that one feature is fitted or computed on.
type ScikitLearn struct {
	python    feature.Python
	libraries string
}

// ScikitLearnFor puts the installation into the identity of a call of one of some algorithms, so that nothing stored outlives an upgrade.
// It comes before the call fits or computes. One that loads its state needs none, and a live one can do no other.
func ScikitLearnFor(call *feature.Call, algorithms ...string) (ScikitLearn, error) {
	if call.Loaded || call.Live || !slices.Contains(algorithms, call.Text("algorithm")) {
		return ScikitLearn{}, nil
	}
	if call.Python == nil {
		return ScikitLearn{}, feature.Errorf(feature.Invalid, `it runs on scikit-learn, and this service has no Python; from a clone, run pip install ".[models]"`)
	}
	answer, err := call.Python(call.Context, memory.DefaultAllocator, "fletching._models:libraries", nil, nil)
	if err != nil {
		return ScikitLearn{}, err
	}
	defer answer.Release()
	installed := ScikitLearn{call.Python, feature.ValueText(answer.Column(0), 0)}
	call.Identity = feature.Fingerprint(call.Identity, installed.libraries)
	return installed, nil
}

// Call runs a function on points, and returns its matrix.
func (s ScikitLearn) Call(ctx context.Context, function string, settings Settings, points numeric.Points) (numeric.Points, error) {
	flat := vector.Wrap(feature.Float64, len(points.Values), nil, memory.NewBufferBytes(vector.Reinterpret[byte](points.Values)))
	defer flat.Release()
	table := batches.New([]arrow.Array{flat}, flat.Len())
	defer table.Release()
	result, err := s.python(ctx, memory.DefaultAllocator, "fletching._models:"+function, Settings{"libraries": s.libraries, "width": points.Width, "arguments": settings}, table)
	if err != nil {
		return numeric.Points{}, err
	}
	defer result.Release()
	matrix := numeric.NewPoints(int(result.NumRows()), int(result.NumCols()))
	for j, column := range result.Columns() {
		for i, x := range vector.View[float64](column) {
			matrix.At(i)[j] = x
		}
	}
	return matrix, nil
}
