package flight

import (
	"context"
	"net"
	"path/filepath"
	"strings"
)

// Listen opens HOST:PORT or unix:PATH for a server with the given token, which may be empty.
func Listen(ctx context.Context, address, token string) (net.Listener, error) {
	var config net.ListenConfig
	if path, ok := strings.CutPrefix(address, "unix:"); ok {
		path, err := filepath.Abs(path)
		if err != nil {
			return nil, err
		}
		return config.Listen(ctx, "unix", path)
	}
	resolved, err := net.ResolveTCPAddr("tcp", address)
	if err == nil {
		err = CheckExposure(resolved, token)
	}
	if err != nil {
		return nil, err
	}
	if resolved.IP.IsLoopback() {
		config.Control = withoutPacing
	}
	return config.Listen(ctx, "tcp", resolved.String())
}

// Location returns the URL that clients connect to.
func Location(listener net.Listener) string {
	if listener.Addr().Network() == "unix" {
		return "grpc+unix://" + listener.Addr().String()
	}
	return "grpc://" + listener.Addr().String()
}
