package gate

import (
	"context"
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	runtimeapi "k8s.io/cri-api/pkg/apis/runtime/v1"
)

func TestStop(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		hold := func(ctx context.Context, c *stopCall) (*stopResponse, error) {
			c.Hold(time.Hour)
			<-ctx.Done()
			return &stopResponse{}, nil
		}
		r := newRig(t, Options{Interceptors: Interceptors{StopContainer: hold}}, echo(300*time.Millisecond))
		for method, want := range map[string]codes.Code{versionMethod: codes.OK, stopMethod: codes.Unavailable} {
			go func() {
				if _, err := r.invoke(t.Context(), method, ""); status.Code(err) != want {
					t.Errorf("%s: error = %v, want %v", method, err, want)
				}
			}()
		}
		silent, err := r.front.Dial()
		must(t, err)
		defer func() { _ = silent.Close() }()
		synctest.Wait()

		start := time.Now()
		r.gate.Stop()
		if took := time.Since(start); took >= time.Second {
			t.Errorf("Stop took %v", took)
		}
		synctest.Wait()
		if len(r.received) != 1 {
			t.Errorf("the runtime got %d calls, want only the one that was not held", len(r.received))
		}
	})
}

func TestLastKubeletCall(t *testing.T) {
	for _, peer := range []string{"kubelet", "crictl", "panic"} {
		synctest.Test(t, func(t *testing.T) {
			asked := 0
			r := newRig(t, Options{IsKubelet: func(net.Conn) bool {
				if asked++; peer == "panic" {
					panic("bug")
				}
				return peer == "kubelet"
			}}, echo(0))
			for range 3 {
				time.Sleep(time.Second)
				_, err := r.invoke(t.Context(), versionMethod, "")
				must(t, err)
			}
			var want time.Time
			if peer == "kubelet" {
				want = time.Now()
			}
			if got := r.gate.LastKubeletCall(); !got.Equal(want) || asked != 1 {
				t.Errorf("%s: last call %v, asked %d times; want %v, once", peer, got, asked, want)
			}
		})
	}
}

func TestPeerName(t *testing.T) {
	l := listenUnix(t)
	client, err := net.Dial("unix", l.Addr().String())
	must(t, err)
	defer func() { _ = client.Close() }()
	server, err := l.Accept()
	must(t, err)
	defer func() { _ = server.Close() }()
	want, err := os.ReadFile("/proc/self/comm")
	must(t, err)
	if got := peerName(server); got+"\n" != string(want) {
		t.Errorf("peerName = %q, want %q", got, want)
	}
}

func TestSelfTest(t *testing.T) {
	must(t, SelfTest(t.Context(), serveRuntime(t, &listRuntime{})))
	missing := filepath.Join(t.TempDir(), "none.sock")
	if err := SelfTest(t.Context(), missing); err == nil || !strings.Contains(err.Error(), missing) {
		t.Errorf("error = %v, want one that names the socket", err)
	}
}

func listenUnix(t testing.TB) net.Listener {
	t.Helper()
	l, err := net.Listen("unix", filepath.Join(t.TempDir(), "s"))
	must(t, err)
	t.Cleanup(func() { _ = l.Close() })
	return l
}

func serveRuntime(t testing.TB, runtime runtimeapi.RuntimeServiceServer) (socket string) {
	l, s := listenUnix(t), grpc.NewServer()
	runtimeapi.RegisterRuntimeServiceServer(s, runtime)
	go func() { _ = s.Serve(l) }()
	t.Cleanup(s.Stop)
	return l.Addr().String()
}
