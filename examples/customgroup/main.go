// Customgroup adds the operation zscore. Run it with: go run ./examples/customgroup FILE COLUMN__zscore
package main

import (
	"context"
	"fmt"
	"log"
	"os"

	"fletching"
	"fletching/config"
	"fletching/feature"
)

var zscore = &feature.Group{
	Name: "zscore", Version: "1", Description: "Standard deviations from the mean",
	Forms: []feature.Form{{Pattern: "zscore"}},
	Build: func(call *feature.Call) *feature.Column {
		x := call.Input()
		mean, spread := feature.Total(feature.Statistic{Kind: feature.Mean}, x), feature.Total(feature.Statistic{Kind: feature.StdSamp}, x)
		return feature.Divide(feature.Subtract(x, mean), spread)
	},
}

func main() {
	if len(os.Args) < 3 {
		log.Fatal("usage: customgroup FILE FEATURE...")
	}
	service, err := fletching.New(fletching.Options{Config: config.Config{Data: os.Args[1:2]}, Groups: []*feature.Group{zscore}})
	if err != nil {
		log.Fatal(err)
	}
	table, err := service.Run(context.Background(), feature.Request{Features: feature.Names(os.Args[2:]...)})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(table)
}
