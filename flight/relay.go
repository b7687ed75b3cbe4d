package flight

import (
	"context"
	"encoding/json"
	"errors"
	"strings"

	arrowflight "github.com/apache/arrow-go/v18/arrow/flight"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	"fletching/feature"
	"fletching/internal/parallel"
	"fletching/resolver"
)

// relayHeader makes a DoExchange stand in for the call that it names.
const relayHeader = "fletching-call"

type exchangeStream = arrowflight.FlightService_DoExchangeServer

// relay serves the Python package, which makes every call as a DoExchange. That is the only one
// that pyarrow can cancel before its first reply. It also has room for an error's facts, where a
// status has a few kilobytes, and lets the client say when it has mapped a file.
type relay struct {
	*calls
	// private is set where every client is the server's own user, on its machine.
	private bool
}

// note is a message without data. A call that succeeds may end with one more, which has its warnings.
type note struct {
	// Files hold the next batches, each the next few columns of them. The client answers with any message once it has opened those.
	Files []string `json:"files,omitempty"`
	// Repeated are the columns that Files lack. In each batch they start as the last array that a file had for them.
	Repeated []int `json:"repeated,omitempty"`
	// Columns are files that hold the whole result, an Arrow stream each. The client answers as it does for Files.
	Columns []string `json:"columns,omitempty"`
	// Reply is an action's result, or a serialized FlightInfo.
	Reply any    `json:"reply,omitempty"`
	Error *fault `json:"error,omitempty"`
}

type fault struct {
	resolver.Failure
	feature.Facts
}

func tell(stream exchangeStream, n note) error {
	text, err := json.Marshal(n)
	if err != nil {
		return err
	}
	return stream.Send(&arrowflight.FlightData{AppMetadata: text})
}

func (r relay) DoExchange(stream exchangeStream) error {
	named := metadata.ValueFromIncomingContext(stream.Context(), relayHeader)
	if len(named) == 0 {
		return r.calls.DoExchange(stream)
	}
	err := parallel.Safely(func() error { return r.serve(stream, named[0]) })
	if _, isStatus := status.FromError(err); isStatus || stream.Context().Err() != nil {
		return err
	}
	report := fault{Failure: resolver.ReportOf(err).Failure}
	if known, ok := errors.AsType[*feature.Error](err); ok {
		report.Facts = known.Facts
	}
	callOf(stream.Context()).turn.leave()
	// A client that is still writing would drop the note if the call ended now.
	for open := tell(stream, note{Error: &report}); open == nil; {
		_, open = stream.Recv()
	}
	return err
}

func (r relay) serve(stream exchangeStream, call string) error {
	switch call {
	case "live":
		return r.calls.DoExchange(stream)
	case "put":
		return r.DoPut(putStream{stream})
	}
	first, err := stream.Recv()
	if err != nil {
		return err
	}
	var warned warnings
	if err := r.answer(warned.collect(stream.Context()), stream, call, first.GetFlightDescriptor().GetCmd()); err != nil {
		return err
	}
	if text := warned.take(); text != nil {
		return stream.Send(&arrowflight.FlightData{AppMetadata: text})
	}
	return nil
}

func (r relay) answer(ctx context.Context, stream exchangeStream, call string, command []byte) (err error) {
	var reply any
	switch call, action, _ := strings.Cut(call, " "); {
	case call == "get", call == "map", call == "map-whole":
		return r.get(ctx, stream, command, call)
	case call == "put-file" && r.private:
		return r.putFile(stream, string(command))
	case call == "info":
		var info *arrowflight.FlightInfo
		if info, err = r.GetFlightInfo(ctx, &arrowflight.FlightDescriptor{Type: arrowflight.DescriptorCMD, Cmd: command}); err == nil {
			reply, err = proto.Marshal(info)
		}
	case call == "action":
		var result json.RawMessage
		result, err = Act(ctx, serviceOf(ctx), action, command)
		reply = result
	default:
		err = feature.Errorf(feature.Invalid, "this server has no call %q; use a package of the server's version", call)
	}
	if err != nil {
		return err
	}
	return tell(stream, note{Reply: reply})
}

func (r relay) get(ctx context.Context, stream exchangeStream, ticket []byte, call string) error {
	output, err := redeem(ctx, serviceOf(ctx), ticket)
	if err != nil {
		return err
	}
	sender, err := newSender(stream, output.Schema)
	if err != nil {
		return err
	}
	defer sender.close()
	if call != "get" && r.private {
		return sendMapped(ctx, stream, sender, output, call == "map-whole")
	}
	return output.Read(ctx, sender.send)
}

// putStream lets DoPut answer on an exchange.
type putStream struct{ exchangeStream }

func (p putStream) Send(result *arrowflight.PutResult) error {
	return tell(p.exchangeStream, note{Reply: json.RawMessage(result.AppMetadata)})
}
