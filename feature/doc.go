// Package feature is Fletching's vocabulary: requests, feature groups, and the
// operators with which a group describes its result.
//
// Every feature is a [Column] over a set of [Rows]. Columns are immutable
// descriptions, named by fingerprint; engines compute them. A constructor that
// is given unsuitable input returns a column whose Err is set, and everything
// built on that column carries the error, so groups compose without checks.
package feature
