// Package flight serves a [fletching.Service] over Arrow Flight, and has a small client for it.
// docs/flight.md describes each call, and docs/operations.md access and limits.
package flight

import (
	"cmp"
	"context"
	"errors"
	"net"
	"runtime"
	"sync"
	"sync/atomic"
	"time"

	arrowflight "github.com/apache/arrow-go/v18/arrow/flight"
	"github.com/hashicorp/go-hclog"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/encoding"
	"google.golang.org/grpc/encoding/proto"
	healthpb "google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/keepalive"
	"google.golang.org/grpc/status"

	"fletching"
	"fletching/config"
	"fletching/feature"
	"fletching/progress"
)

const (
	// DefaultGrace is how long running calls may take to finish once a server stops.
	DefaultGrace = 10 * time.Second
	// Stopping waits for connections that have not finished their handshake.
	handshakeTimeout = 10 * time.Second
	// A client that is silent for pingAfter, and then for pingTimeout, has vanished.
	pingAfter   = 30 * time.Second
	pingTimeout = 30 * time.Second
	// Fewer, larger writes save system calls; past this size the gain ends.
	writeBufferBytes = 512 << 10
	// With a fixed window gRPC does not answer each live call with a ping to measure the connection.
	streamWindowBytes = 4 << 20
	// There is room above the largest upload or batch, so that its own limit is usually the one reported.
	messageSlack = 16 << 20
	// Headers are read before the token is checked.
	maxHeaderBytes = 64 << 10
)

// Options adjust a server. Its tokens, TLS and limits are those of the service's configuration.
type Options struct {
	// Token, if set, is one more token, which may do everything.
	Token string
	// Insecure allows addresses that other machines can reach, without a token or without TLS.
	Insecure bool
	Logger   hclog.Logger
	// Grace is how long running calls may take to finish once the server stops. Zero is [DefaultGrace].
	Grace time.Duration
	// Settings, if set, reads the configuration again for [Server.Reload].
	Settings  func() (config.Config, error)
	Observers []Observer
}

// Observer is told of a server's work, on the goroutine that does it. Either field may be nil.
type Observer struct {
	// Call returns the context for a call that starts, and what to tell of its end.
	Call func(context.Context, progress.Request) (context.Context, func(progress.Request, *status.Status))
	// Answer is told of each answer of an exchange.
	Answer func(rows int64, took time.Duration)
}

// Server answers Flight calls for a service.
type Server struct {
	options Options
	secure  bool
	queue   queue
	health  health
	// stopping is closed when the server begins to stop.
	stopping chan struct{}

	// current changes only under mu, which is also held to add a user to it.
	current atomic.Pointer[setup]
	mu      sync.Mutex
	// reloading is held for the whole of a reload.
	reloading sync.Mutex
	retiring  sync.WaitGroup
}

// NewServer checks the tokens, certificates and limits of the service's configuration.
// The caller closes the service after Serve, although a reload may have closed it by then.
func NewServer(service *fletching.Service, options Options) (*Server, error) {
	options.Logger, options.Grace = cmp.Or(options.Logger, hclog.NewNullLogger()), cmp.Or(options.Grace, DefaultGrace)
	first, err := newSetup(service.Config(), options.Token)
	if err != nil {
		return nil, err
	}
	s := &Server{options: options, secure: first.tls != nil, queue: queue{working: map[string]int{}}, stopping: make(chan struct{})}
	s.health.server, first.service = s, service
	s.current.Store(first)
	s.queue.resize(first.limits)
	return s, nil
}

// Serve answers calls until ctx ends, and returns once all of them have stopped. It closes the listener.
func (s *Server) Serve(ctx context.Context, listener net.Listener) error {
	err := s.checkExposure(listener.Addr())
	if s.secure && listener.Addr().Network() == "unix" {
		err = feature.Errorf(feature.Invalid, "TLS needs an address HOST:PORT, not a Unix socket")
	}
	if err != nil {
		listener.Close()
		return err
	}
	defer s.retire()
	server := grpc.NewServer(s.transport()...)
	_, private := listener.(privateListener)
	arrowflight.RegisterFlightServiceServer(server, relay{&calls{}, private})
	healthpb.RegisterHealthServer(server, &s.health)

	stop := sync.OnceFunc(func() {
		close(s.stopping)
		defer time.AfterFunc(s.options.Grace, server.Stop).Stop()
		server.GracefulStop()
	})
	defer stop()
	defer context.AfterFunc(ctx, stop)()
	if err := server.Serve(listener); !errors.Is(err, grpc.ErrServerStopped) {
		return err
	}
	return nil
}

func (s *Server) transport() []grpc.ServerOption {
	options := []grpc.ServerOption{
		grpc.ForceServerCodecV2(codec{encoding.GetCodecV2(proto.Name)}),
		grpc.WriteBufferSize(writeBufferBytes),
		grpc.MaxRecvMsgSize(int(max(s.current.Load().service.UploadLimit(), fletching.MaxBatchBytes) + messageSlack)),
		grpc.MaxHeaderListSize(maxHeaderBytes),
		grpc.StaticStreamWindowSize(streamWindowBytes),
		grpc.StaticConnWindowSize(4 * streamWindowBytes),
		grpc.WaitForHandlers(true),
		// A new goroutine for each call would spend a twentieth of a small one on growing its stack.
		grpc.NumStreamWorkers(uint32(runtime.GOMAXPROCS(0))),
		grpc.ConnectionTimeout(handshakeTimeout),
		grpc.KeepaliveParams(keepalive.ServerParameters{Time: pingAfter, Timeout: pingTimeout}),
		grpc.KeepaliveEnforcementPolicy(keepalive.EnforcementPolicy{MinTime: time.Second, PermitWithoutStream: true}),
		grpc.InTapHandle(s.admit),
		grpc.UnaryInterceptor(func(ctx context.Context, in any, _ *grpc.UnaryServerInfo, handle grpc.UnaryHandler) (out any, err error) {
			err = s.guard(ctx, func(ctx context.Context) (err error) {
				out, err = handle(ctx, in)
				return err
			})
			return out, err
		}),
		grpc.StreamInterceptor(func(impl any, stream grpc.ServerStream, _ *grpc.StreamServerInfo, handle grpc.StreamHandler) error {
			return s.guard(stream.Context(), func(ctx context.Context) error { return handle(impl, callStream{stream, ctx, callOf(ctx)}) })
		}),
	}
	if s.secure {
		options = append(options, grpc.Creds(credentials.NewTLS(s.tlsConfig())))
	}
	return options
}

func (s *Server) isStopping() bool {
	select {
	case <-s.stopping:
		return true
	default:
		return false
	}
}

func (s *Server) answered(rows int64, start time.Time) {
	for _, observer := range s.options.Observers {
		if observer.Answer != nil {
			observer.Answer(rows, time.Since(start))
		}
	}
}

// Load is what a server has on its hands.
type Load struct {
	Running, Queued, Stalled, Exchanges int
	// Budget is the memory budget, Reserved the part in use, and Uploads their part of that.
	Budget, Reserved, Uploads int64
	// Configured is when the configuration in use was loaded.
	Configured time.Time
}

// Load returns the load at this moment.
func (s *Server) Load() Load {
	load, now := s.queue.load(), s.current.Load()
	load.Budget, load.Configured = now.service.Memory(), now.loaded
	load.Reserved, load.Uploads = now.service.MemoryInUse()
	return load
}
