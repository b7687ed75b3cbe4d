package flight

import (
	"context"
	"encoding/json"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/apache/arrow-go/v18/arrow"
	arrowflight "github.com/apache/arrow-go/v18/arrow/flight"
	"github.com/stretchr/testify/require"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"

	"fletching/feature"
	"fletching/internal/handover"
)

const probed = `{"features": ["n__probe", "n__max_scalar"], "cache": false}`

type relayed struct {
	arrowflight.FlightService_DoExchangeClient
}

func (f *fixture) relay(ctx context.Context, call, command string) relayed {
	stream, err := f.calls.DoExchange(metadata.AppendToOutgoingContext(ctx, relayHeader, call))
	require.NoError(f.t, err)
	require.NoError(f.t, stream.Send(&arrowflight.FlightData{FlightDescriptor: &arrowflight.FlightDescriptor{Cmd: []byte(command)}}))
	return relayed{stream}
}

// next skips Arrow messages.
func (r relayed) next() (n note, err error) {
	for {
		message, err := r.Recv()
		if err != nil {
			return n, err
		}
		if len(message.AppMetadata) > 0 {
			return n, json.Unmarshal(message.AppMetadata, &n)
		}
	}
}

func TestFilesBeforeAFailureCanStillBeOpened(t *testing.T) {
	f := start(t, privately, Options{})
	f.writeNumbers(40 * feature.BatchRows)
	facts := feature.Facts{Exception: "KeyError", Traceback: strings.Repeat("frame\n", 50_000)}
	f.probe = func(_ context.Context, batch int64) error {
		if batch < 40 {
			return nil
		}
		return feature.Errorf(feature.WorkerFailed, "it raised").With(facts)
	}
	stream, rows := f.relay(t.Context(), "map", probed), int64(0)
	n, err := stream.next()
	for ; err == nil && n.Files != nil; n, err = stream.next() {
		file, err := handover.Open(n.Files[0])
		require.NoError(t, err)
		require.NoError(t, stream.Send(&arrowflight.FlightData{AppMetadata: []byte("mapped")}))
		require.NoError(t, file.Read(t.Context(), func(batch arrow.RecordBatch) error {
			require.Equal(t, rows, batch.Column(0).GetOneForMarshal(0))
			rows += batch.NumRows()
			return nil
		}))
		file.Close()
	}
	require.NoError(t, err)
	require.Positive(t, rows)
	require.Equal(t, facts, n.Error.Facts)
	require.NoError(t, stream.CloseSend())
	_, err = stream.next()
	require.Equal(t, codes.FailedPrecondition, status.Code(err))
}

func TestAClientThatLeavesFreesItsFiles(t *testing.T) {
	f := start(t, privately, Options{})
	f.writeNumbers(4 * feature.BatchRows)
	ctx, cancel := context.WithCancel(t.Context())
	n, err := f.relay(ctx, "map", probed).next()
	require.NoError(t, err)
	handed, err := os.Stat(n.Files[0])
	require.NoError(t, err)
	cancel()
	f.stop()
	// It stays a moment as a spare, under another descriptor.
	require.Eventually(t, func() bool {
		paths, _ := filepath.Glob(filepath.Join(filepath.Dir(n.Files[0]), "*"))
		return !slices.ContainsFunc(paths, func(path string) bool {
			open, err := os.Stat(path)
			return err == nil && os.SameFile(handed, open)
		})
	}, time.Minute, 50*time.Millisecond)
}

func TestOnlyAPrivateServerNamesFiles(t *testing.T) {
	f := serve(t)
	f.writeNumbers(2 * feature.BatchRows)
	_, err := f.relay(t.Context(), "map", probed).next()
	require.ErrorIs(t, err, io.EOF)
}
