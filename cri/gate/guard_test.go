package gate

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	runtimeapi "k8s.io/cri-api/pkg/apis/runtime/v1"
)

const (
	unknownField = "\xf8\x07\x01"
	// oddRequest is {ContainerId: "c", Timeout: 30} and an unknown field, in an
	// order that no encoder would choose.
	oddRequest    = unknownField + "\x10\x1e" + "\x0a\x01c"
	editedRequest = "\x0a\x01c" + "\x10\x05" + unknownField
)

func TestGuard(t *testing.T) {
	const runtimeTime = 10 * time.Second
	type outcome struct {
		Sent      []string
		Reply     string
		Code      codes.Code
		Took      time.Duration
		Faults    []string
		Latencies []time.Duration
	}
	original, edited, fault := []string{oddRequest}, []string{editedRequest}, []string{"StopContainer"}
	instant := []time.Duration{0}
	refusal := status.Error(codes.FailedPrecondition, "no")
	tests := []struct {
		name        string
		interceptor func(context.Context, *stopCall) (*stopResponse, error)
		want        outcome
	}{
		{"thinks", func(_ context.Context, c *stopCall) (*stopResponse, error) {
			time.Sleep(time.Second)
			defer time.Sleep(time.Second)
			return c.Forward(c.Request)
		}, outcome{Sent: original, Reply: oddRequest, Took: runtimeTime + 2*time.Second, Latencies: []time.Duration{2 * time.Second}}},
		{"edits", func(_ context.Context, c *stopCall) (*stopResponse, error) {
			c.Request.Timeout = 5
			return c.Forward(c.Request)
		}, outcome{Sent: edited, Reply: editedRequest, Took: runtimeTime, Latencies: instant}},
		{"refuses", func(context.Context, *stopCall) (*stopResponse, error) {
			return nil, refusal
		}, outcome{Code: codes.FailedPrecondition, Latencies: instant}},
		{"answers by itself", func(context.Context, *stopCall) (*stopResponse, error) {
			return &stopResponse{}, nil
		}, outcome{Latencies: instant}},
		{"forwards twice", func(_ context.Context, c *stopCall) (*stopResponse, error) {
			_, _ = c.Forward(c.Request)
			return c.Forward(c.Request)
		}, outcome{Sent: original, Code: codes.Unknown, Took: runtimeTime, Latencies: instant}},
		{"holds twice", func(_ context.Context, c *stopCall) (*stopResponse, error) {
			for range 2 {
				c.Hold(5 * time.Second)
				time.Sleep(4 * time.Second)
			}
			return c.Forward(c.Request)
		}, outcome{Sent: original, Reply: oddRequest, Took: runtimeTime + 8*time.Second}},
		{"overstays its hold", func(ctx context.Context, c *stopCall) (*stopResponse, error) {
			c.Hold(time.Hour)
			time.Sleep(3 * time.Second)
			c.Hold(time.Second)
			<-ctx.Done()
			return nil, refusal
		}, outcome{Sent: original, Reply: oddRequest, Took: runtimeTime + 4*time.Second, Faults: fault}},
		{"is stuck, then forwards", func(ctx context.Context, c *stopCall) (*stopResponse, error) {
			c.Request.Timeout = 5
			<-ctx.Done()
			return c.Forward(c.Request)
		}, outcome{Sent: original, Reply: oddRequest, Took: runtimeTime + stuckAfter, Faults: fault, Latencies: []time.Duration{stuckAfter}}},
		{"is stuck after Forward", func(ctx context.Context, c *stopCall) (*stopResponse, error) {
			c.Hold(time.Hour)
			c.Request.Timeout = 5
			_, _ = c.Forward(c.Request)
			<-ctx.Done()
			return nil, refusal
		}, outcome{Sent: edited, Reply: editedRequest, Took: runtimeTime + stuckAfter, Faults: fault}},
		{"panics", func(_ context.Context, c *stopCall) (*stopResponse, error) {
			c.Request.Timeout = 5
			panic("bug")
		}, outcome{Sent: original, Reply: oddRequest, Took: runtimeTime, Faults: fault, Latencies: instant}},
		{"panics during Forward", func(_ context.Context, c *stopCall) (*stopResponse, error) {
			go func() { _, _ = c.Forward(c.Request) }()
			time.Sleep(time.Second)
			panic("bug")
		}, outcome{Sent: original, Reply: oddRequest, Took: runtimeTime, Faults: fault, Latencies: instant}},
		{"panics after Forward", func(_ context.Context, c *stopCall) (*stopResponse, error) {
			_, _ = c.Forward(c.Request)
			panic("bug")
		}, outcome{Sent: original, Reply: oddRequest, Took: runtimeTime, Faults: fault, Latencies: instant}},
		{"returns nothing", func(context.Context, *stopCall) (*stopResponse, error) {
			return nil, nil
		}, outcome{Sent: original, Reply: oddRequest, Took: runtimeTime, Faults: fault, Latencies: instant}},
		{"makes an edit that does not encode", func(_ context.Context, c *stopCall) (*stopResponse, error) {
			c.Request.ContainerId = "\xff"
			return c.Forward(c.Request)
		}, outcome{Sent: original, Reply: oddRequest, Took: runtimeTime, Faults: fault, Latencies: instant}},
		{"holds past the caller's deadline", func(ctx context.Context, c *stopCall) (*stopResponse, error) {
			c.Hold(time.Hour)
			<-ctx.Done()
			return c.Forward(c.Request)
		}, outcome{Code: codes.DeadlineExceeded, Took: time.Minute}},
	}
	for _, tt := range tests {
		t.Run(tt.name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				r := newRig(t, Options{Interceptors: Interceptors{StopContainer: tt.interceptor}}, echo(runtimeTime))
				ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
				defer cancel()
				start := time.Now()
				reply, err := r.invoke(ctx, stopMethod, oddRequest)
				synctest.Wait()
				got := outcome{r.received, reply, status.Code(err), time.Since(start), r.faults, r.latencies}
				if diff := cmp.Diff(tt.want, got, cmpopts.EquateEmpty()); diff != "" {
					t.Errorf("(-want +got):\n%s", diff)
				}
			})
		})
	}
}

func TestEditedResponse(t *testing.T) {
	type call = Call[*runtimeapi.ExecSyncRequest, *runtimeapi.ExecSyncResponse]
	fail := func(_ context.Context, c *call) (*runtimeapi.ExecSyncResponse, error) {
		resp, err := c.Forward(c.Request)
		if err == nil {
			resp.ExitCode = 1
		}
		return resp, err
	}
	for reply, want := range map[string]string{
		unknownField:        "\x18\x01" + unknownField,
		"\xff not protobuf": "\xff not protobuf",
	} {
		synctest.Test(t, func(t *testing.T) {
			r := newRig(t, Options{Interceptors: Interceptors{ExecSync: fail}},
				func(_ *rig, s grpc.ServerStream) error { return send(s, reply) })
			if got, err := r.invoke(t.Context(), runtimeapi.RuntimeService_ExecSync_FullMethodName, ""); err != nil || got != want {
				t.Errorf("got %q, %v; want %q", got, err, want)
			}
		})
	}
}

func TestOvertaken(t *testing.T) {
	for name, tt := range map[string]struct {
		first func(*stopCall)
		want  bool
	}{
		"stuck before Forward": {func(*stopCall) {}, true},
		"stuck after Forward":  {func(c *stopCall) { _, _ = c.Forward(c.Request) }, false},
		"the caller leaves":    {func(c *stopCall) { c.Hold(time.Hour) }, false},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				got := make(chan bool, 1)
				stuck := func(ctx context.Context, c *stopCall) (*stopResponse, error) {
					tt.first(c)
					<-ctx.Done()
					got <- Overtaken(ctx)
					return nil, ctx.Err()
				}
				r := newRig(t, Options{Interceptors: Interceptors{StopContainer: stuck}}, echo(time.Second))
				ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
				defer cancel()
				_, _ = r.invoke(ctx, stopMethod, oddRequest)
				if got := <-got; got != tt.want {
					t.Errorf("got %t, want %t", got, tt.want)
				}
			})
		})
	}
}
