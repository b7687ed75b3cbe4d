package cli

import (
	"context"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/schollz/progressbar/v3"

	"fletching/feature"
)

const (
	progressDelay    = 500 * time.Millisecond
	progressInterval = 100 * time.Millisecond
	rowsLabel        = "rows"
)

// progress shows on standard error how far a long run has come.
type progress struct {
	total, done atomic.Int64
	// stop erases the bar. It may be called many times.
	stop func()
}

func startProgress(visible bool) *progress {
	p := &progress{stop: func() {}}
	if visible {
		ctx, cancel := context.WithCancel(context.Background())
		var drawing sync.WaitGroup
		drawing.Go(func() { p.draw(ctx) })
		p.stop = func() { cancel(); drawing.Wait() }
	}
	return p
}

// count passes on a stream of total rows, or -1, and stops the bar at its end.
func (p *progress) count(total int64, rows feature.Stream) feature.Stream {
	p.total.Store(total)
	return func(ctx context.Context, emit func(arrow.RecordBatch) error) error {
		defer p.stop()
		return rows(ctx, func(batch arrow.RecordBatch) error {
			p.done.Add(batch.NumRows())
			return emit(batch)
		})
	}
}

// draw shows a spinner until the first rows come, and then a bar if their number is known.
func (p *progress) draw(ctx context.Context) {
	var bar *progressbar.ProgressBar
	var shown stage
	for wait := progressDelay; ; wait = progressInterval {
		select {
		case <-time.After(wait):
		case <-ctx.Done():
			if bar != nil {
				_ = bar.Clear()
			}
			return
		}
		if now := p.stage(); now != shown {
			if bar != nil {
				_ = bar.Clear()
			}
			bar, shown = now.bar(), now
		}
		if done := p.done.Load(); done > 0 && shown.label == rowsLabel {
			_ = bar.Set64(done)
		} else {
			_ = bar.RenderBlank()
		}
	}
}

type stage struct {
	label string
	// total is -1 for a spinner.
	total int64
}

func (p *progress) stage() stage {
	switch total := p.total.Load(); {
	case total == 0:
		return stage{"reading sources", -1}
	case p.done.Load() == 0:
		return stage{"computing", -1}
	default:
		return stage{rowsLabel, total}
	}
}

func (s stage) bar() *progressbar.ProgressBar {
	options := []progressbar.Option{
		progressbar.OptionSetWriter(os.Stderr), progressbar.OptionSetDescription(s.label), progressbar.OptionUseANSICodes(true),
		progressbar.OptionSpinnerType(14), progressbar.OptionSetSpinnerChangeInterval(0), progressbar.OptionSetWidth(24),
		progressbar.OptionSetPredictTime(false), progressbar.OptionSetElapsedTime(false),
	}
	if s.label == rowsLabel {
		options = append(options, progressbar.OptionShowCount())
	}
	return progressbar.NewOptions64(s.total, options...)
}
