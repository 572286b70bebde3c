package integration

import (
	"context"
	"math"
	"slices"
	"sync"
	"testing"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	runtimeapi "k8s.io/cri-api/pkg/apis/runtime/v1"

	"github.com/lastout/lastout/internal/fakeruntime"
	"github.com/lastout/lastout/shutdown"
	"github.com/lastout/lastout/test/internal/kit"
)

// reconcile deletes a pod as KEP-4438 has a later kubelet do it. Each second it compares what runs
// with what should: it asks for each stop again with the time that is left, down to none,
// waits only 2 s longer than that, and restarts a native sidecar whose turn has not come.
func (r *rig) reconcile(uid string, p kit.Pod) {
	r.API.Edit(uid, func(spec *shutdown.Pod) { spec.Deleted, spec.DeletionGrace = true, spec.Grace })
	deadline := time.Now().Add(shutdown.DefaultGrace)
	var calls sync.WaitGroup
	defer calls.Wait()
	for time.Sleep(s / 50); time.Since(deadline) < time.Minute; time.Sleep(s) {
		list, err := r.Kubelet.CRI.ListContainers(r.t.Context(), &runtimeapi.ListContainersRequest{})
		if err != nil {
			r.t.Fatal(err)
		}
		running := slices.DeleteFunc(list.GetContainers(), func(c *runtimeapi.Container) bool {
			return c.GetState() != runtimeapi.ContainerState_CONTAINER_RUNNING
		})
		if len(running) == 0 {
			return
		}
		native := func(c *runtimeapi.Container) bool { return slices.Contains(p.Native, c.GetMetadata().GetName()) }
		left := max(0, time.Until(deadline))
		nativesTurn := left == 0 || !slices.ContainsFunc(running, func(c *runtimeapi.Container) bool { return !native(c) })
		for _, c := range running {
			if !native(c) || nativesTurn {
				calls.Go(func() { r.stopWithin(c, left) })
			}
		}
		if len(p.Native) > 0 && !nativesTurn && !slices.ContainsFunc(running, native) {
			if err := r.Kubelet.Create(r.Runtime.CreateRequest(uid, p.Native[0])); err != nil {
				r.t.Error(err)
			}
		}
	}
	r.t.Error("the pod did not end")
}

func (r *rig) stopWithin(c *runtimeapi.Container, left time.Duration) {
	ctx, cancel := context.WithTimeout(r.t.Context(), left+2*s)
	defer cancel()
	_, err := r.Kubelet.CRI.StopContainer(ctx, &runtimeapi.StopContainerRequest{ContainerId: c.GetId(), Timeout: int64(math.Floor(left.Seconds()))})
	if status.Code(err) == codes.DeadlineExceeded {
		r.t.Errorf("the stop of %s was held past its caller's deadline", c.GetMetadata().GetName())
	}
}

func TestAKubeletThatReconciles(t *testing.T) {
	for name, c := range map[string]struct {
		app     container
		crashAt time.Duration
		// proxyAt is when the regular sidecar has its signal, and starts are the native one's.
		proxyAt float64
		starts  []float64
	}{
		"an app that drains":            {app: container{Drain: 15 * s}, proxyAt: 15},
		"an app that uses all its time": {app: container{IgnoreTerm: true}, proxyAt: 23},
		"a native sidecar that crashes": {app: container{Drain: 15 * s}, crashAt: 5500 * time.Millisecond, proxyAt: 15, starts: []float64{7}},
	} {
		t.Run(name, func(t *testing.T) {
			onNode(t, kit.Options{Gate: true}, func(r *rig) {
				c.app.Name = "app"
				p := pod("web", c.app, container{Name: "istio-proxy", Drain: s}, container{Name: "vault", Manual: true})
				p.Native = []string{"vault"}
				uid := r.Add(p)
				r.settle()
				if c.crashAt > 0 {
					time.AfterFunc(c.crashAt, func() { r.Runtime.Exit(r.Runtime.ID(uid, "vault"), 1) })
				}
				r.reconcile(uid, p)
				r.want("web/app", fakeruntime.Term, 0)
				r.want("web/istio-proxy", fakeruntime.Term, c.proxyAt)
				r.want("web/istio-proxy", fakeruntime.Kill)
				r.want("web/vault", fakeruntime.Start, c.starts...)
				if signals := r.times("web/vault", fakeruntime.Term); len(signals) > 1 || len(signals) == 0 && !c.app.IgnoreTerm {
					t.Errorf("the native sidecar was signalled at %v", signals)
				}
			})
		})
	}
}
