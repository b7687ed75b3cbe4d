package flight

import (
	"context"
	"crypto/sha256"
	"crypto/subtle"
	"net"
	"strings"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"

	"fletching/feature"
)

// TokenVariable is the environment variable from which the command line takes its token.
const TokenVariable = "FLETCHING_TOKEN"

const authorizationHeader = "authorization"

// CheckExposure refuses an address that other machines can reach, unless there is a token.
func CheckExposure(address net.Addr, token string) error {
	if tcp, ok := address.(*net.TCPAddr); ok && token == "" && !tcp.IP.IsLoopback() {
		return feature.Errorf(feature.Denied,
			"%s is open to other machines; set %s to require a token, or listen on 127.0.0.1", address, TokenVariable)
	}
	return nil
}

func authenticate(header metadata.MD, token string) error {
	if token == "" {
		return nil
	}
	values := header.Get(authorizationHeader)
	if len(values) == 0 {
		return status.Errorf(codes.Unauthenticated,
			"this server needs a token; send the header \"authorization: Bearer TOKEN\", or set %s for the command line", TokenVariable)
	}
	scheme, given, _ := strings.Cut(values[0], " ")
	// Comparing digests hides the token's length too.
	want, got := sha256.Sum256([]byte(token)), sha256.Sum256([]byte(given))
	if !strings.EqualFold(scheme, "Bearer") || subtle.ConstantTimeCompare(want[:], got[:]) != 1 {
		return status.Error(codes.Unauthenticated, "the bearer token is wrong")
	}
	return nil
}

// bearer is the client's side of authenticate.
type bearer string

func (b bearer) GetRequestMetadata(context.Context, ...string) (map[string]string, error) {
	return map[string]string{authorizationHeader: "Bearer " + string(b)}, nil
}

func (bearer) RequireTransportSecurity() bool { return false }
