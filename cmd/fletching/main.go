// Command fletching serves features over Arrow Flight, or computes them in a shell.
package main

import (
	"os"

	"fletching/internal/cli"
)

func main() { os.Exit(cli.Main()) }
