//go:build !linux

package handover

import (
	"math"
	"os"
)

func create() (file *os.File, path string, size int64, err error) {
	if file, err = os.CreateTemp("", "fletching-*.arrow"); err != nil {
		return nil, "", 0, err
	}
	return file, file.Name(), 0, nil
}

func retire(file *os.File, path string, _ int64) {
	_ = file.Close()
	_ = os.Remove(path)
}

func extend(*os.File, int64) int64 { return math.MaxInt64 }
