package gate

import (
	"context"
	"net"
	"sync"
	"testing"
	"time"

	"go.uber.org/goleak"
	"google.golang.org/grpc"
	"google.golang.org/grpc/test/bufconn"
	"google.golang.org/protobuf/proto"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// rig is a client, a gate and a runtime that sees raw bytes, all in memory.
type rig struct {
	gate    *Gate
	front   *bufconn.Listener
	client  *grpc.ClientConn
	runtime *grpc.Server

	mu        sync.Mutex // guards the rest
	received  []string
	faults    []string
	latencies []time.Duration
}

func newRig(t *testing.T, opts Options, runtime func(*rig, grpc.ServerStream) error) *rig {
	t.Helper()
	r := &rig{front: bufconn.Listen(1 << 16)}
	back := bufconn.Listen(1 << 16)
	r.runtime = grpc.NewServer(grpc.ForceServerCodecV2(rawCodec{}), grpc.MaxRecvMsgSize(maxMessage),
		grpc.UnknownServiceHandler(func(_ any, s grpc.ServerStream) error { return runtime(r, s) }))
	go func() { _ = r.runtime.Serve(back) }()
	t.Cleanup(r.runtime.Stop)

	opts.Upstream = dial(t, back.DialContext)
	opts.OnFault = func(m string) { r.locked(func() { r.faults = append(r.faults, m) }) }
	opts.OnLatency = func(d time.Duration) { r.locked(func() { r.latencies = append(r.latencies, d) }) }
	r.gate = New(opts)
	go func() { _ = r.gate.Serve(r.front) }()
	t.Cleanup(r.gate.Stop)
	r.client = dial(t, r.front.DialContext)
	return r
}

func dial(t testing.TB, dialer func(context.Context) (net.Conn, error)) *grpc.ClientConn {
	t.Helper()
	conn, err := Dial("test", dialer)
	must(t, err)
	t.Cleanup(func() { _ = conn.Close() })
	return conn
}

func (r *rig) locked(f func()) {
	r.mu.Lock()
	defer r.mu.Unlock()
	f()
}

func (r *rig) invoke(ctx context.Context, method, body string, opts ...grpc.CallOption) (string, error) {
	var out frame
	defer out.free()
	err := r.client.Invoke(ctx, method, new(frameOf([]byte(body))), &out, append(opts, grpc.ForceCodecV2(rawCodec{}))...)
	return string(out.data.Materialize()), err
}

func (r *rig) stream(t *testing.T, method string) grpc.ClientStream {
	t.Helper()
	s, err := r.client.NewStream(t.Context(), &grpc.StreamDesc{ServerStreams: true, ClientStreams: true}, method, grpc.ForceCodecV2(rawCodec{}))
	must(t, err)
	return s
}

// echo is a runtime that records each request and returns it after a delay.
func echo(delay time.Duration) func(*rig, grpc.ServerStream) error {
	return func(r *rig, s grpc.ServerStream) error {
		body, err := recv(s)
		if err != nil {
			return err
		}
		r.locked(func() { r.received = append(r.received, body) })
		select {
		case <-time.After(delay):
			return send(s, body)
		case <-s.Context().Done():
			return s.Context().Err()
		}
	}
}

func recv(s interface{ RecvMsg(any) error }) (string, error) {
	var f frame
	defer f.free()
	err := s.RecvMsg(&f)
	return string(f.data.Materialize()), err
}

func send(s interface{ SendMsg(any) error }, body string) error {
	return s.SendMsg(new(frameOf([]byte(body))))
}

func marshal(t testing.TB, m proto.Message) string {
	t.Helper()
	b, err := proto.Marshal(m)
	must(t, err)
	return string(b)
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
