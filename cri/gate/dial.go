package gate

import (
	"context"
	"fmt"
	"net"
	"strings"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/backoff"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/test/bufconn"
	runtimeapi "k8s.io/cri-api/pkg/apis/runtime/v1"
)

const (
	// maxMessage is the largest limit of any runtime (CRI-O's), so that the
	// gate is never the one to refuse a message.
	maxMessage = 80 << 20
	// streamWindow bounds what is buffered for a stream whose reader has
	// stalled. Fixed windows also spare each call gRPC's bandwidth probe.
	streamWindow = 1 << 20
	connWindow   = 16 << 20
	// ioBuffer lets a node's list of containers cross in a few system calls.
	ioBuffer = 128 << 10
)

// Dial returns a connection to the runtime at socketPath, tuned for
// [Options.Upstream]. It connects on first use. While the runtime is down,
// calls fail at once with Unavailable. A non-nil dialer replaces the socket.
func Dial(socketPath string, dialer func(context.Context) (net.Conn, error)) (*grpc.ClientConn, error) {
	if dialer == nil {
		dialer = func(ctx context.Context) (net.Conn, error) {
			return new(net.Dialer).DialContext(ctx, "unix", strings.TrimPrefix(socketPath, "unix://"))
		}
	}
	conn, err := grpc.NewClient("passthrough:///localhost",
		grpc.WithContextDialer(func(ctx context.Context, _ string) (net.Conn, error) { return dialer(ctx) }),
		grpc.WithTransportCredentials(insecure.NewCredentials()),
		// The kubelet backs off from 0.1 to 3 s, and must not wait longer for
		// a restarted runtime because of us.
		grpc.WithConnectParams(grpc.ConnectParams{
			Backoff:           backoff.Config{BaseDelay: 100 * time.Millisecond, Multiplier: 1.6, Jitter: 0.2, MaxDelay: time.Second},
			MinConnectTimeout: 5 * time.Second,
		}),
		grpc.WithIdleTimeout(0),
		grpc.WithDisableRetry(),
		grpc.WithDefaultCallOptions(grpc.MaxCallRecvMsgSize(maxMessage)),
		grpc.WithStaticStreamWindowSize(streamWindow),
		grpc.WithStaticConnWindowSize(connWindow),
		grpc.WithReadBufferSize(ioBuffer),
		grpc.WithWriteBufferSize(ioBuffer),
	)
	if err != nil {
		return nil, fmt.Errorf("dial the runtime at %s: %w", socketPath, err)
	}
	return conn, nil
}

// SelfTest asks the runtime at runtimeSocket for its version through a private
// gate, which shows that a real one would work without putting a caller at risk.
func SelfTest(ctx context.Context, runtimeSocket string) error {
	upstream, err := Dial(runtimeSocket, nil)
	if err != nil {
		return err
	}
	defer func() { _ = upstream.Close() }()

	l := bufconn.Listen(ioBuffer)
	g := New(Options{Upstream: upstream})
	defer g.Stop()
	go func() { _ = g.Serve(l) }() // a failure shows in the call below

	conn, err := Dial(runtimeSocket, l.DialContext)
	if err != nil {
		return err
	}
	defer func() { _ = conn.Close() }()
	if _, err := runtimeapi.NewRuntimeServiceClient(conn).Version(ctx, &runtimeapi.VersionRequest{}); err != nil {
		return fmt.Errorf("gate self-test against %s: %w", runtimeSocket, err)
	}
	return nil
}
