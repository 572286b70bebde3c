package agent

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"net/http/httputil"
	"strings"
	"time"

	"github.com/lastout/lastout/daemon/control"
	"github.com/lastout/lastout/internal/rollout"
)

// handler serves the pod's port. daemonAddress is the config's listen.
func (a *agent) handler(daemonAddress string) http.Handler {
	probe := func(check func(context.Context) error) http.HandlerFunc {
		return func(w http.ResponseWriter, r *http.Request) {
			if err := check(r.Context()); err != nil {
				http.Error(w, err.Error(), http.StatusServiceUnavailable)
				return
			}
			_, _ = fmt.Fprintln(w, "ok")
		}
	}
	mux := http.NewServeMux()
	mux.Handle("GET /healthz", probe(a.alive))
	mux.HandleFunc("GET /readyz", func(w http.ResponseWriter, r *http.Request) {
		if strings.HasPrefix(r.UserAgent(), "kube-probe/") {
			a.pacer.probed.Store(new(time.Now()))
		}
		probe(a.ready)(w, r)
	})
	if name, port, err := net.SplitHostPort(daemonAddress); err == nil {
		// The pod shares the host's network, so the daemon is there in either mode.
		target := net.JoinHostPort(cmp.Or(name, "127.0.0.1"), port)
		mux.Handle("GET /metrics", &httputil.ReverseProxy{
			Rewrite:   func(r *httputil.ProxyRequest) { r.Out.URL.Scheme, r.Out.URL.Host = "http", target },
			Transport: &http.Transport{DisableKeepAlives: true},
			ErrorLog:  slog.NewLogLogger(a.log.Handler(), slog.LevelDebug),
		})
	}
	return mux
}

// alive stands in for systemd's watchdog while the daemon is in the pod.
func (a *agent) alive(ctx context.Context) error {
	if !a.get().inPod {
		return nil
	}
	if _, err := a.status(ctx); errors.Is(err, control.ErrNoAnswer) {
		return err
	}
	return nil
}

func (a *agent) ready(ctx context.Context) error {
	if c := a.condition(ctx); c.Reason != rollout.SetUp {
		return errors.New(c.Message)
	}
	return nil
}

// trouble returns why the node is not as the chart asks.
func (a *agent) trouble(ctx context.Context, s state) error {
	if err := cmp.Or(s.err, s.turnErr); err != nil || s.uninstalling {
		return err
	}
	status, err := a.status(ctx)
	if err != nil {
		return err
	}
	for _, p := range status.Problems {
		// A rollout must stop at a bad config, although the daemon carries on with the last good one.
		if p.Code == "runtime-unavailable" || p.Code == "config-invalid" {
			return errors.New(p.Message)
		}
	}
	if s.gate {
		return gated(status, a.version)
	}
	return nil
}

// gated returns nil if the kubelet's calls arrive at a daemon of this version.
func gated(s control.Status, version string) error {
	if err := onHost(s, version); err != nil {
		return err
	}
	if s.Gate.State != control.GateEngaged {
		return fmt.Errorf("the kubelet's calls do not arrive through the gate, which is %s", s.Gate.State)
	}
	return nil
}

func onHost(s control.Status, version string) error {
	switch {
	case s.InPod:
		return errors.New("a daemon in a pod acts on this node")
	case s.Version != version:
		return fmt.Errorf("the host runs lastout %s, not %s", s.Version, version)
	}
	return nil
}
