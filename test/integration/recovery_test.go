package integration

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	runtimeapi "k8s.io/cri-api/pkg/apis/runtime/v1"

	"github.com/lastout/lastout/test/fakeruntime"
	"github.com/lastout/lastout/test/internal/kit"
)

// The ways in which a runtime withholds an answer.
var (
	hangs = func(ctx context.Context) error { <-ctx.Done(); return ctx.Err() }
	fails = func(context.Context) error { return errors.New("out of order") }
)

// afterRestartWithoutList starts a new daemon, on a node with the pod "web", whose runtime withholds its
// lists for a time. The daemon has no record of that pod's stop.
func afterRestartWithoutList(t *testing.T, withhold func(context.Context) error, lasting time.Duration, test func(*rig, fakeruntime.IDs)) {
	t.Helper()
	var withheld atomic.Bool
	opts := kit.Options{Gate: true}
	opts.Runtime.Before = func(ctx context.Context, method string) error {
		if method == "ListContainers" && withheld.Load() {
			return withhold(ctx)
		}
		return nil
	}
	onNode(t, opts, func(r *rig) {
		uid := r.Add(meshed("web"))
		web := fakeruntime.IDs{
			Sandbox:    r.Runtime.CreateRequest(uid, "app").GetPodSandboxId(),
			Containers: map[string]string{"app": r.Runtime.ID(uid, "app"), "istio-proxy": r.Runtime.ID(uid, "istio-proxy")},
		}
		r.settle()
		r.Stop()
		withheld.Store(true)
		defer time.AfterFunc(lasting, func() { withheld.Store(false) }).Stop()
		r.Start()
		test(r, web)
	})
}

// stopContainers makes the kubelet's stop calls for a pod. The fake kubelet would wait for a list of its own first.
func (r *rig) stopContainers(pod fakeruntime.IDs) {
	var calls sync.WaitGroup
	for _, id := range pod.Containers {
		calls.Go(func() {
			if _, err := r.Kubelet.CRI.StopContainer(r.t.Context(), &runtimeapi.StopContainerRequest{ContainerId: id, Timeout: 30}); err != nil {
				r.t.Error(err)
			}
		})
	}
	calls.Wait()
}

// stopSandbox is the kubelet's answer to stop calls that a crash has lost. The runtime kills what still runs.
func (r *rig) stopSandbox(pod fakeruntime.IDs) {
	if _, err := r.Kubelet.CRI.StopPodSandbox(r.t.Context(), &runtimeapi.StopPodSandboxRequest{PodSandboxId: pod.Sandbox}); err != nil {
		r.t.Error(err)
	}
}

func TestAStopWaitsForTheFirstList(t *testing.T) {
	for call, stop := range map[string]func(*rig, fakeruntime.IDs){"containers": (*rig).stopContainers, "sandbox": (*rig).stopSandbox} {
		for name, list := range map[string]struct {
			withhold func(context.Context) error
			comes    float64
		}{
			"fails": {fails, 15},
			"hangs": {hangs, 20}, // two lists time out
		} {
			t.Run(call+"/the list "+name, func(t *testing.T) {
				afterRestartWithoutList(t, list.withhold, 15*s-time.Millisecond, func(r *rig, web fakeruntime.IDs) {
					stop(r, web)
					r.want("web/app", fakeruntime.Kill)
					r.want("web/app", fakeruntime.Term, list.comes)
					r.want("web/istio-proxy", fakeruntime.Term, list.comes+15)
				})
			})
		}
	}
}

func TestTheWaitForTheFirstListEndsWithTheRecovery(t *testing.T) {
	afterRestartWithoutList(t, fails, time.Hour, func(r *rig, web fakeruntime.IDs) {
		r.stopContainers(web)
		r.want("web/app", fakeruntime.Term, 30)
		r.want("web/istio-proxy", fakeruntime.Term, 30)
	})
}

func TestAPauseEndsTheWaitForTheFirstList(t *testing.T) {
	afterRestartWithoutList(t, fails, time.Hour, func(r *rig, web fakeruntime.IDs) {
		time.AfterFunc(5*s, func() { r.label(true) })
		r.stopContainers(web)
		r.want("web/app", fakeruntime.Term, 5)
	})
}

// A busy runtime answers other calls while it has yet to send a stop call's signal.
func TestASignalThatDiesWithTheRuntimeIsRepeated(t *testing.T) {
	var backedUp atomic.Bool
	opts := kit.Options{Gate: true}
	opts.Runtime.Before = func(ctx context.Context, method string) error {
		if method == "StopContainer" && backedUp.Load() {
			return hangs(ctx)
		}
		return nil
	}
	onNode(t, opts, func(r *rig) {
		uid := r.Add(pod("web", container{Name: "app", Drain: 25 * s}))
		r.settle()
		backedUp.Store(true)
		r.Delete(uid, 0)
		time.Sleep(5 * s)
		backedUp.Store(false)
		r.Runtime.Restart(18 * s)
		time.Sleep(time.Minute)
		r.want("web/app", fakeruntime.Term, 25)
		r.want("web/app", fakeruntime.Exit, 50)
		r.want("web/app", fakeruntime.Kill)
	})
}
