package sim

import (
	"context"
	"errors"
	"os"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/lastout/lastout/test/internal/kit"
)

type faultKind string

const (
	crash faultKind = "daemon crash"
	// crashInStep strikes after the nth action has been saved, and before it takes effect.
	crashInStep    faultKind = "daemon crash between a save and its action"
	runtimeErrors  faultKind = "runtime errors"
	runtimeRestart faultKind = "runtime restart"
	runtimeHang    faultKind = "runtime hang"
	kubeletRestart faultKind = "kubelet restart"
	apiDown        faultKind = "lost API events"
	apiHung        faultKind = "hung API server"
	apiLate        faultKind = "late API events"
	clockStep      faultKind = "clock step"
	cancelled      faultKind = "cancelled shutdown"
	fullRunDir     faultKind = "full run directory"
	fullStateDir   faultKind = "full state directory"
)

// fault begins at a time; a cancellation's counts from the power-off.
type fault struct {
	kind      faultKind
	at, lasts time.Duration
	n         int64
}

func (d dice) fault() fault {
	f := fault{
		kind: pick(d, crash, crash, crashInStep, crashInStep, runtimeErrors, runtimeRestart, runtimeHang, kubeletRestart,
			apiDown, apiHung, apiLate, clockStep, cancelled, fullRunDir, fullStateDir),
		at: d.upTo(14 * s), lasts: 100*ms + d.upTo(4*s), n: 1 + d.Int64N(8),
	}
	switch f.kind {
	case apiDown, apiHung, apiLate, fullRunDir, fullStateDir:
		f.at, f.lasts = f.at/3, 5*f.lasts
	case crashInStep:
		f.at = 0
	}
	return f
}

func (r *run) inject(f fault) {
	if f.kind == cancelled {
		f.at += r.powerAt
	}
	if !r.sleep(f.at) {
		return
	}
	during := func(begin, end func()) {
		begin()
		r.sleep(f.lasts)
		end()
	}
	switch f.kind {
	case crash:
		r.crash(f.lasts)
	case crashInStep:
		r.fuse.Store(f.n)
		select {
		case <-r.blown:
			r.crash(f.lasts)
		case <-r.ctx.Done():
		}
	case runtimeErrors:
		during(func() { r.failing.Store(true) }, func() { r.failing.Store(false) })
	case runtimeRestart:
		r.Runtime.Restart(f.lasts)
	case runtimeHang:
		during(func() { r.Runtime.Hang(true) }, func() { r.Runtime.Hang(false) })
	case kubeletRestart:
		r.Machine.RestartKubelet(r.ctx, f.lasts)
	case apiDown:
		during(func() { r.API.SetMode(kit.APIDown) }, func() { r.API.SetMode(kit.APIUp) })
	case apiHung:
		during(func() { r.API.SetMode(kit.APIHung) }, func() { r.API.SetMode(kit.APIUp) })
	case apiLate:
		r.API.SetLag(f.lasts)
	case clockStep:
		r.Runtime.StepClock(time.Duration(2*f.n-9) * time.Hour)
	case cancelled:
		r.Machine.Cancel()
		close(r.withdrawn)
	case fullRunDir:
		during(func() { r.fill(r.RunDir()) }, func() { r.free(r.RunDir()) })
	case fullStateDir:
		during(func() { r.fill(r.StateDir()) }, func() { r.free(r.StateDir()) })
	}
}

// crash restarts the daemon. Once systemd has begun to stop units, it restarts none.
func (r *run) crash(down time.Duration) {
	select {
	case r.supervisor <- struct{}{}:
		r.Restart(down)
		<-r.supervisor
	case <-r.ctx.Done():
	}
}

// before sees each call that reaches the runtime.
func (r *run) before(ctx context.Context, method string) error {
	if r.failing.Load() {
		return status.Error(codes.Unknown, "simulated error")
	}
	if (method == "StopContainer" || method == "ExecSync" || method == "StopPodSandbox") && r.fuse.Add(-1) == 0 {
		close(r.blown)
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(ms): // the call was not the daemon's
		}
	}
	return nil
}

// fill puts a file in a directory's place, which stops root too. It is harsher
// than a full disk, from which documents can still be read and removed.
func (r *run) fill(dir string) {
	err := errors.Join(os.MkdirAll(dir, 0o700), os.Rename(dir, dir+".full"))
	for err == nil && os.WriteFile(dir, nil, 0o600) != nil {
		err = os.RemoveAll(dir) // a save has just made it again
	}
	if err != nil {
		r.t.Error(err)
	}
}

func (r *run) free(dir string) {
	if err := os.Remove(dir); err != nil {
		r.t.Error(err)
	}
	_ = os.Rename(dir+".full", dir) // fails if a save has just made it again, which loses the old documents
}
