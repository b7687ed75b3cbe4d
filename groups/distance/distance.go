// Package distance holds the feature that measures how far apart two points are.
package distance

import (
	"strings"

	"github.com/apache/arrow-go/v18/arrow"

	"fletching/feature"
	"fletching/groups/internal/common"
)

// earthRadius is the mean, in kilometres.
const earthRadius = 6371

// Groups returns the family's groups.
func Groups() []*feature.Group {
	return []*feature.Group{{
		Name: "geo_distance", Version: "1", Families: []string{"GeoDistanceFeatureGroup"},
		Description: "The distance between two points, each a list or struct of two numbers",
		Examples:    []feature.Example{{Name: "home&shop__haversine_distance"}},
		Forms:       []feature.Form{{Pattern: "{distance_type}_distance"}},
		Arity:       2,
		Options: []feature.Option{common.Choice("distance_type",
			"Over the Earth in kilometres, from latitude and longitude in degrees; or in a plane", "haversine", "euclidean", "manhattan")},
		Build: build,
	}}
}

func build(call *feature.Call) *feature.Column {
	first, second := common.Pair(call)
	from, to := pointOf(first), pointOf(second)
	x, y := feature.Subtract(to[0], from[0]), feature.Subtract(to[1], from[1])
	switch call.Text("distance_type") {
	case "haversine":
		return feature.Multiply(feature.Haversine(from, to), feature.Float(earthRadius))
	case "euclidean":
		return feature.Sqrt(feature.Add(feature.Multiply(x, x), feature.Multiply(y, y)))
	}
	return feature.Add(feature.Abs(x), feature.Abs(y))
}

// pointOf puts the latitude first where a struct says that it comes second.
func pointOf(c *feature.Column) feature.Point {
	point := feature.PointOf(c)
	if fields, ok := c.Type.(*arrow.StructType); ok && fields.NumFields() == 2 {
		if second := strings.ToLower(fields.Field(1).Name); second == "lat" || second == "latitude" {
			return feature.Point{point[1], point[0]}
		}
	}
	return point
}
