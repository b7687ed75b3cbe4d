package compute

// Shelf keeps finished work.
type Shelf struct{}
