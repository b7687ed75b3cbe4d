package flight

import (
	"bytes"
	"context"
	"fmt"
	"strings"

	"fletching"
	"fletching/feature"
)

// An endpoint's ticket is this prefix, the output's position and pin, a line end, and the request. No JSON starts so.
const endpointPrefix = "endpoint "

func endpointTicket(request []byte, position int, output *fletching.Output) []byte {
	return fmt.Appendf(nil, "%s%d %s\n%s", endpointPrefix, position, output.Pin, request)
}

// redeem plans what a ticket stands for: a whole request, or one endpoint of it.
func redeem(ctx context.Context, service *fletching.Service, ticket []byte) (*fletching.Output, error) {
	rest, isEndpoint := bytes.CutPrefix(ticket, []byte(endpointPrefix))
	if !isEndpoint {
		return Plan(ctx, service, ticket)
	}
	head, body, _ := bytes.Cut(rest, []byte("\n"))
	var position uint
	var pin string
	_, headErr := fmt.Fscan(bytes.NewReader(head), &position, &pin)
	request, err := feature.ParseRequest(body)
	if headErr != nil || err != nil {
		return nil, feature.Errorf(feature.Invalid, "the ticket is damaged; call GetFlightInfo for a new one")
	}
	var outputs []*fletching.Output
	prepared, err := service.Prepare(ctx, request)
	if err == nil {
		outputs, err = prepared.Groups()
	}
	switch feature.CodeOf(err) {
	case feature.Invalid, feature.NotFound, feature.BadData:
		// The same request was planned when the ticket was issued.
		return nil, errStale(err.Error())
	}
	if err != nil {
		return nil, err
	}
	if position >= uint(len(outputs)) || outputs[position].Pin != pin {
		return nil, errStale()
	}
	return outputs[position], nil
}

func errStale(cause ...string) error {
	const message = "a source or definition has changed since this ticket was issued; call GetFlightInfo again and reread every endpoint"
	return feature.Errorf(feature.Changed, "%s", strings.Join(append([]string{message}, cause...), ": "))
}

// Plan returns all the features of a JSON request as one table, as DoGet sends it.
func Plan(ctx context.Context, service *fletching.Service, request []byte) (*fletching.Output, error) {
	prepared, err := prepare(ctx, service, request)
	if err != nil {
		return nil, err
	}
	return prepared.Table()
}

func prepare(ctx context.Context, service *fletching.Service, body []byte) (*fletching.Prepared, error) {
	request, err := feature.ParseRequest(body)
	if err != nil {
		return nil, err
	}
	return service.Prepare(ctx, request)
}
