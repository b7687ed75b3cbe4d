package sparkconnect

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
)

func TestNoPartOfATokenIsLeftInAnError(t *testing.T) {
	const token = "team-blue-9f3a7c21"
	client := &Client{address: address{token: token, headers: []string{"x-team", "team-blue", "x-retries", "1"}}}
	explain := func(message string) string {
		return client.explain(t.Context(), status.Error(codes.Internal, message)).Error()
	}
	require.Contains(t, explain("try 1 of team-blue: bad "+token+"."), "try 1 of ***: bad ***.")
	for padding := maxCause - len(token); padding <= maxCause; padding++ {
		require.NotContains(t, explain(strings.Repeat("x", padding)+" "+token+" and more"), "team")
	}
}

func TestAShortTokenIsTakenOutToo(t *testing.T) {
	client := &Client{address: address{token: "x7q"}}
	require.ErrorContains(t, client.explain(t.Context(), status.Error(codes.Unauthenticated, "bad x7q")), "bad ***")
}
