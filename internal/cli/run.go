package cli

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"io"
	"os"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"

	"fletching/internal/cli/tabular"
)

const formatNames = "table, csv, tsv, json, jsonl, arrow or parquet"

var formatOfSuffix = map[string]string{
	".txt": "table", ".csv": "csv", ".tsv": "tsv", ".json": "json", ".jsonl": "jsonl", ".ndjson": "jsonl",
	".arrow": "arrow", ".arrows": "arrow", ".feather": "arrow", ".ipc": "arrow", ".parquet": "parquet", ".pqt": "parquet",
}

type runCommand struct {
	request        requestFlags
	backend        backendFlags
	output, format string
	maxRows        int
}

func newRun() *cobra.Command {
	var run runCommand
	command := &cobra.Command{
		Use:   "run [FEATURE...]",
		Short: "Compute features and print or save them",
		Long:  "Compute features, each given by name or as a JSON object.\n\nThe result is a table on a terminal and CSV in a pipe.",
		Example: `  fletching run user_id amount__cumsum --partition-by user_id --order-by ts --data data/
  fletching run '{"name": "net", "expr": "amount - fee"}' --data data/tx.parquet
  fletching run amount__sum_7_day_window --order-by ts --at labels --on user_id --time-column t --data data/
  fletching run --request request.json --output features.parquet --server grpc://127.0.0.1:8815`,
		RunE: func(command *cobra.Command, args []string) error { return run.run(command.Context(), args) },
	}
	flags := command.Flags()
	run.request.register(flags)
	flags.StringVarP(&run.output, "output", "o", "", "write to this `FILE`, in the format of its suffix")
	flags.StringVar(&run.format, "format", "", "the `FORMAT`: "+formatNames)
	flags.IntVar(&run.maxRows, "max-rows", -1, "a table shows at most `N` rows; 0 shows all")
	flags.Lookup("max-rows").DefValue = "20 on a terminal"
	run.backend.register(flags)
	return command
}

func (r *runCommand) run(ctx context.Context, args []string) error {
	if r.output == "-" {
		r.output = ""
	}
	writer, err := r.writer()
	if err != nil {
		return err
	}
	body, err := r.request.body(ctx, args)
	if err != nil {
		return err
	}
	// A bar would mix with rows that stream to the same terminal, as they do through a pager.
	bar := startProgress(terminalWidth(os.Stderr) > 0 && (r.output != "" || r.format == "table" || isRegular(os.Stdout)))
	defer bar.stop()
	service, err := r.backend.connect()
	if err != nil {
		return err
	}
	defer service.Close()
	write := func(out io.Writer) error {
		result, err := service.Get(ctx, body)
		if err != nil {
			return err
		}
		buffered := bufio.NewWriterSize(out, 64<<10)
		if err := writer(ctx, buffered, result.Schema, bar.count(result.Count, result.Read)); err != nil {
			return err
		}
		return errors.Join(buffered.Flush(), ctx.Err())
	}
	if r.output == "" {
		return write(os.Stdout)
	}
	if err := spareInputs(r.output, append(r.backend.inputs, r.backend.config, r.request.file)); err != nil {
		return err
	}
	return writeFile(r.output, write)
}

// writer settles the format, and returns its writer.
func (r *runCommand) writer() (tabular.Writer, error) {
	width, suffix := 0, strings.ToLower(filepath.Ext(r.output))
	if r.output != "" {
		if r.format = cmp.Or(r.format, formatOfSuffix[suffix]); r.format == "" {
			return nil, usagef("the suffix of %s names no format; add --format with %s", r.output, formatNames)
		}
	} else if width = terminalWidth(os.Stdout); width > 0 {
		if r.format = cmp.Or(r.format, "table"); r.format == "arrow" || r.format == "parquet" {
			return nil, usagef("%s is not text; add --output FILE, or a pipe", r.format)
		}
		if r.maxRows < 0 && r.format == "table" {
			r.maxRows = 20
		}
	}
	if r.maxRows > 0 && r.format != "table" {
		return nil, usagef("--max-rows goes with --format table")
	}
	switch r.format {
	case "table":
		return tabular.Preview(max(r.maxRows, 0), width), nil
	case "", "csv":
		return tabular.Delimited(','), nil
	case "tsv":
		return tabular.Delimited('\t'), nil
	case "json":
		return tabular.JSON, nil
	case "jsonl":
		return tabular.JSONLines, nil
	case "parquet":
		return tabular.Parquet, nil
	case "arrow":
		if r.output == "" || suffix == ".arrows" {
			return tabular.ArrowStream, nil
		}
		return tabular.ArrowFile, nil
	}
	return nil, usagef("unknown --format %q; use %s", r.format, formatNames)
}

func isRegular(file *os.File) bool {
	info, err := file.Stat()
	return err == nil && info.Mode().IsRegular()
}
