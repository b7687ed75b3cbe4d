package connectors

// Format is a kind of file.
type Format struct {
	Name string
}
