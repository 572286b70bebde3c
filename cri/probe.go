package cri

import (
	"cmp"
	"context"
	"net"
	"net/http"
	"strconv"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	health "google.golang.org/grpc/health/grpc_health_v1"
	runtimeapi "k8s.io/cri-api/pkg/apis/runtime/v1"

	"github.com/lastout/lastout/shutdown"
)

// maxProbe bounds a probe, since a restart of its container may be waiting.
const maxProbe = 3 * time.Second

// Passes runs a container's liveness probe once, as the kubelet does.
func (c *Client) Passes(ctx context.Context, sandboxID, id string, p shutdown.Probe) bool {
	timeout := min(max(p.Timeout, time.Second), maxProbe)
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	if len(p.Command) > 0 {
		reply, err := c.runtime.ExecSync(ctx, &runtimeapi.ExecSyncRequest{ContainerId: id, Cmd: p.Command, Timeout: int64(timeout / time.Second)})
		return err == nil && reply.GetExitCode() == 0
	}
	ip, err := c.podIP(ctx, sandboxID)
	if err != nil {
		return false
	}
	address := net.JoinHostPort(ip, strconv.Itoa(p.Port))
	switch {
	case p.HTTP != nil:
		get := *p.HTTP
		get.Host = cmp.Or(get.Host, ip)
		code, err := send(hookRequest(ctx, get))
		return err == nil && code < http.StatusBadRequest
	case p.GRPC != nil:
		return serving(ctx, address, *p.GRPC)
	}
	conn, err := new(net.Dialer).DialContext(ctx, "tcp", address)
	return err == nil && conn.Close() == nil
}

func serving(ctx context.Context, address, service string) bool {
	conn, err := grpc.NewClient("passthrough:///"+address, grpc.WithNoProxy(), grpc.WithTransportCredentials(insecure.NewCredentials()))
	if err != nil {
		return false
	}
	defer func() { _ = conn.Close() }()
	reply, _ := health.NewHealthClient(conn).Check(ctx, &health.HealthCheckRequest{Service: service}) // an error has no status
	return reply.GetStatus() == health.HealthCheckResponse_SERVING
}
