package cri_test

import (
	"net"
	"net/http"
	"net/http/httptest"
	"testing"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/health"
	healthapi "google.golang.org/grpc/health/grpc_health_v1"

	"github.com/lastout/lastout/internal/fakeruntime"
	"github.com/lastout/lastout/shutdown"
)

func TestAProbePassesAsItWouldForTheKubelet(t *testing.T) {
	portOf := func(l net.Listener) int { return l.Addr().(*net.TCPAddr).Port }
	web := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path != "/live" {
			w.WriteHeader(http.StatusServiceUnavailable)
		}
	}))
	defer web.Close()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	server, checks := grpc.NewServer(), health.NewServer()
	checks.SetServingStatus("sick", healthapi.HealthCheckResponse_NOT_SERVING)
	healthapi.RegisterHealthServer(server, checks)
	go func() { _ = server.Serve(listener) }() // until Stop
	defer server.Stop()
	closed, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	must(t, closed.Close())

	// The fake runtime fails a container's hook on demand, so that is the failing command.
	n, failing := newNode(t, fakeruntime.Containerd), shutdown.Hook{Kind: shutdown.HookExec, Command: []string{"false"}}
	sandbox, id := n.add("web", fakeruntime.Container{PreStop: &failing, HookFails: true})
	for name, tc := range map[string]struct {
		probe  shutdown.Probe
		passes bool
	}{
		"exec":         {shutdown.Probe{Command: []string{"true"}}, true},
		"failing exec": {shutdown.Probe{Command: failing.Command}, false},
		"HTTP":         {shutdown.Probe{HTTP: &shutdown.HTTPGet{Port: portOf(web.Listener), Path: "/live"}}, true},
		"HTTP 503":     {shutdown.Probe{HTTP: &shutdown.HTTPGet{Port: portOf(web.Listener)}}, false},
		"TCP":          {shutdown.Probe{Port: portOf(web.Listener)}, true},
		"closed port":  {shutdown.Probe{Port: portOf(closed)}, false},
		"gRPC":         {shutdown.Probe{Port: portOf(listener), GRPC: new("")}, true},
		"sick service": {shutdown.Probe{Port: portOf(listener), GRPC: new("sick")}, false},
	} {
		tc.probe.Timeout = time.Minute
		if got := n.Passes(t.Context(), sandbox, id, tc.probe); got != tc.passes {
			t.Errorf("%s passes: %t, want %t", name, got, tc.passes)
		}
	}
}
