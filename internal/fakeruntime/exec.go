package fakeruntime

import (
	"context"
	"slices"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	runtimeapi "k8s.io/cri-api/pkg/apis/runtime/v1"
)

// ExecSync runs nothing: a container's preStop or postStart hook takes its time,
// and ends early with the call or the container. Other commands succeed at once.
func (s service) ExecSync(ctx context.Context, req *runtimeapi.ExecSyncRequest) (*runtimeapi.ExecSyncResponse, error) {
	c, preStop, err := s.r.beginExec(req)
	if err != nil {
		return nil, err
	}
	var takes time.Duration
	switch {
	case preStop:
		takes = c.spec.HookTakes
	case slices.Equal(req.GetCmd(), []string{PostStart}):
		takes = c.spec.PostStartTakes
	default:
		s.r.mu.Lock()
		defer s.r.mu.Unlock()
		if c.sick && slices.Equal(req.GetCmd(), []string{Liveness}) {
			return &runtimeapi.ExecSyncResponse{ExitCode: 1}, nil
		}
		return &runtimeapi.ExecSyncResponse{}, nil
	}
	timer := time.NewTimer(takes)
	defer timer.Stop()
	select {
	case <-ctx.Done():
		return nil, status.FromContextError(ctx.Err()).Err()
	case <-c.gone:
		return &runtimeapi.ExecSyncResponse{ExitCode: killedCode}, nil
	case <-timer.C:
	}
	s.r.mu.Lock()
	defer s.r.mu.Unlock()
	if !preStop {
		s.r.record(c, PostStartDone)
		return &runtimeapi.ExecSyncResponse{}, nil
	}
	s.r.record(c, HookDone)
	if c.spec.HookFails {
		return &runtimeapi.ExecSyncResponse{ExitCode: 1, Stderr: []byte(Secret)}, nil
	}
	return &runtimeapi.ExecSyncResponse{}, nil
}

// beginExec returns the container in which the command may run, and whether the
// command is its preStop hook.
func (r *Runtime) beginExec(req *runtimeapi.ExecSyncRequest) (c *container, preStop bool, err error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	c = r.containers[req.GetContainerId()]
	switch {
	case c == nil:
		return nil, false, notFound(req.GetContainerId())
	case !c.alive(), c.signalled && r.opts.Flavor == CRIO:
		return nil, false, status.Errorf(codes.Unknown, "cannot exec %q: the container is stopping or has stopped", req.GetCmd())
	case c.spec.PreStop == nil || !slices.Equal(c.spec.PreStop.Command, req.GetCmd()):
		return c, false, nil
	}
	r.record(c, Hook)
	return c, true, nil
}
