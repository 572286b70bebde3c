package gate

import (
	"context"
	"errors"
	"io"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/google/go-cmp/cmp"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/testing/protocmp"
	runtimeapi "k8s.io/cri-api/pkg/apis/runtime/v1"
)

const (
	stopMethod    = runtimeapi.RuntimeService_StopContainer_FullMethodName
	versionMethod = runtimeapi.RuntimeService_Version_FullMethodName
	eventsMethod  = runtimeapi.RuntimeService_GetContainerEvents_FullMethodName
)

type (
	stopCall     = Call[*runtimeapi.StopContainerRequest, *runtimeapi.StopContainerResponse]
	stopResponse = runtimeapi.StopContainerResponse
)

// everyRoute runs f for each way that a call can take through the gate.
func everyRoute(t *testing.T, runtime func(*rig, grpc.ServerStream) error, f func(*testing.T, *rig, string)) {
	for name, method := range map[string]string{
		"runtime service": versionMethod,
		"image service":   runtimeapi.ImageService_ListImages_FullMethodName,
		"intercepted":     stopMethod,
		"stream":          eventsMethod,
		"unknown method":  "/runtime.v1.RuntimeService/Teleport",
		"unknown service": "/runtime.v9.Future/Call",
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				pass := func(_ context.Context, c *stopCall) (*stopResponse, error) { return c.Forward(c.Request) }
				f(t, newRig(t, Options{Interceptors: Interceptors{StopContainer: pass}}, runtime), method)
			})
		})
	}
}

func TestBytesPass(t *testing.T) {
	large := marshal(t, &runtimeapi.StopContainerRequest{ContainerId: strings.Repeat("0123456789abcdef", 1<<20)})
	everyRoute(t, echo(0), func(t *testing.T, r *rig, method string) {
		for _, body := range []string{"", oddRequest, "\xff not protobuf", large} {
			got, err := r.invoke(t.Context(), method, body)
			if err != nil || got != body {
				t.Errorf("sent %d bytes, got %d others back, error %v", len(body), len(got), err)
			}
		}
	})
}

func TestMetadataAndStatusPass(t *testing.T) {
	want, err := status.New(codes.NotFound, "no such container: é\n").WithDetails(&runtimeapi.ImageSpec{Image: "detail"})
	must(t, err)
	runtime := func(_ *rig, s grpc.ServerStream) error {
		md, _ := metadata.FromIncomingContext(s.Context())
		s.SetTrailer(metadata.MD{"last-bin": md["trace-bin"]})
		if err := s.SetHeader(metadata.MD{"first": md["key"], "type": md["content-type"]}); err != nil {
			return err
		}
		if body, _ := recv(s); body != "" {
			return want.Err()
		}
		return send(s, "")
	}
	everyRoute(t, runtime, func(t *testing.T, r *rig, method string) {
		for body, want := range map[string]*status.Status{"": nil, oddRequest: want} {
			ctx := metadata.AppendToOutgoingContext(t.Context(), "key", "a", "key", "b", "trace-bin", "\x00\xff")
			var header, trailer metadata.MD
			_, err := r.invoke(ctx, method, body, grpc.Header(&header), grpc.Trailer(&trailer))
			if diff := cmp.Diff(want.Proto(), status.Convert(err).Proto(), protocmp.Transform()); diff != "" {
				t.Errorf("status (-want +got):\n%s", diff)
			}
			got := [][]string{header["first"], header["type"], trailer["last-bin"]}
			if diff := cmp.Diff([][]string{{"a", "b"}, {"application/grpc"}, {"\x00\xff"}}, got); diff != "" {
				t.Errorf("metadata (-want +got):\n%s", diff)
			}
		}
	})
}

func TestDeadlineAndCancellationPass(t *testing.T) {
	runtime := func(r *rig, s grpc.ServerStream) error {
		start := time.Now()
		deadline, _ := s.Context().Deadline()
		<-s.Context().Done()
		r.locked(func() { r.received = append(r.received, deadline.Sub(start).String(), time.Since(start).String()) })
		return s.Context().Err()
	}
	everyRoute(t, runtime, func(t *testing.T, r *rig, method string) {
		ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
		time.AfterFunc(7*time.Second, cancel)
		if _, err := r.invoke(ctx, method, ""); status.Code(err) != codes.Canceled {
			t.Errorf("error = %v, want Canceled", err)
		}
		synctest.Wait()
		if diff := cmp.Diff([]string{"1m0s", "7s"}, r.received); diff != "" {
			t.Errorf("runtime's deadline and end (-want +got):\n%s", diff)
		}
	})
}

func TestRuntimeDownFailsFast(t *testing.T) {
	everyRoute(t, echo(0), func(t *testing.T, r *rig, method string) {
		synctest.Wait()
		r.runtime.Stop()
		start := time.Now()
		if _, err := r.invoke(t.Context(), method, ""); status.Code(err) != codes.Unavailable || time.Since(start) > 0 {
			t.Errorf("error = %v after %v, want Unavailable at once", err, time.Since(start))
		}
	})
}

func TestStalledStreamIsBoundedAndAlone(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const events, size = 1000, 16 << 10
		event := func(i int) string { return strings.Repeat(string(rune('a'+i%26)), size) }
		var sent atomic.Int64
		r := newRig(t, Options{}, func(r *rig, s grpc.ServerStream) error {
			if method, _ := grpc.Method(s.Context()); method != eventsMethod {
				return echo(0)(r, s)
			}
			for i := range events {
				if err := send(s, event(i)); err != nil {
					return err
				}
				sent.Add(size)
			}
			return nil
		})
		s := r.stream(t, eventsMethod)
		synctest.Wait()
		if n := sent.Load(); n < streamWindow || n > 3*streamWindow {
			t.Errorf("the runtime sent %d bytes to a stalled reader, want about two windows", n)
		}
		_, err := r.invoke(t.Context(), versionMethod, "")
		must(t, err)
		for i := range events {
			if got, err := recv(s); err != nil || got != event(i) {
				t.Fatalf("event %d is wrong, error %v", i, err)
			}
		}
		if _, err := recv(s); !errors.Is(err, io.EOF) {
			t.Errorf("the stream ended with %v, want EOF", err)
		}
	})
}

func TestUnknownBidirectionalStream(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, Options{}, func(_ *rig, s grpc.ServerStream) error { return copyFrames(s.SendMsg, s.RecvMsg) })
		s := r.stream(t, "/runtime.v9.Future/Chat")
		for _, body := range []string{"one", "", "three"} {
			must(t, send(s, body))
			if got, err := recv(s); err != nil || got != body {
				t.Errorf("got %q, %v; want %q", got, err, body)
			}
		}
		must(t, s.CloseSend())
		if _, err := recv(s); !errors.Is(err, io.EOF) {
			t.Errorf("the stream ended with %v, want EOF", err)
		}
	})
}
