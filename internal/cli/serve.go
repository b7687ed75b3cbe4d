package cli

import (
	"fmt"
	"os"

	"github.com/hashicorp/go-hclog"
	"github.com/spf13/cobra"

	"fletching"
	"fletching/flight"
)

func newServe() *cobra.Command {
	var flags serviceFlags
	var address, logLevel string
	command := &cobra.Command{
		Use:   "serve",
		Short: "Serve features over Arrow Flight",
		Long: "Serve features over Arrow Flight.\n\nWith " + flight.TokenVariable +
			" set, every call needs that bearer token. Listening beyond loopback requires one.",
		Example: "  fletching serve --data data/",
		Args:    cobra.NoArgs,
	}
	command.Flags().StringVar(&address, "listen", "127.0.0.1:8815", "the `ADDRESS`: HOST:PORT, where port 0 picks one, or unix:PATH")
	flags.register(command.Flags())
	command.Flags().StringVar(&logLevel, "log-level", "info", "the `LEVEL` of logs: debug (every call), info, warn, error or off")

	command.RunE = func(command *cobra.Command, _ []string) error {
		level := hclog.LevelFromString(logLevel)
		if level == hclog.NoLevel {
			return usagef("unknown --log-level %q; use debug, info, warn, error or off", logLevel)
		}
		options := flight.Options{Token: os.Getenv(flight.TokenVariable), Logger: newLogger(level)}
		service, err := flags.open(options.Logger)
		if err != nil {
			return err
		}
		defer service.Close()
		listener, err := flight.Listen(command.Context(), address, options.Token)
		if err != nil {
			return err
		}
		service.Warm()
		options.Logger.Info("serving", "version", fletching.Version, "memory_mib", service.Memory()>>20, "token", options.Token != "")
		fmt.Println("listening on", flight.Location(listener))
		return flight.Serve(command.Context(), listener, service, options)
	}
	return command
}
