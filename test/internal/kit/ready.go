package kit

import (
	"context"
	"slices"
	"time"

	runtimeapi "k8s.io/cri-api/pkg/apis/runtime/v1"
)

const (
	// statusEvery is how many relists a kubelet makes for each look at the runtime's status.
	statusEvery = 5
	// staleAfter is how long a kubelet trusts the runtime's last status.
	staleAfter = 30 * time.Second
)

// watchRuntime makes the kubelet's regular calls, and reports the node's readiness.
func (k *Kubelet) watchRuntime(ctx context.Context) {
	for round := 0; round == 0 || sleep(ctx, time.Second); round++ {
		if round%statusEvery != 0 {
			// A stand-in for the relist, which is how the gate knows of the kubelet.
			_, _ = k.CRI.Version(ctx, &runtimeapi.VersionRequest{})
		} else if reply, err := k.CRI.Status(ctx, &runtimeapi.StatusRequest{}); err == nil {
			unmet := func(c *runtimeapi.RuntimeCondition) bool { return !c.GetStatus() }
			k.api.setReady(!slices.ContainsFunc(reply.GetStatus().GetConditions(), unmet))
		}
	}
}

// NodeReady reports whether the scheduler may use the node: it is Ready, and not cordoned.
func (a *API) NodeReady() bool {
	a.mu.Lock()
	defer a.mu.Unlock()
	return !a.cordoned && time.Since(a.heartbeat) < staleAfter
}

func (a *API) setReady(ready bool) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.heartbeat = time.Time{}
	if ready {
		a.heartbeat = time.Now()
	}
}

func (a *API) setCordon(ctx context.Context, what string, cordoned bool) error {
	if err := a.write(ctx, what); err != nil {
		return err
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	a.cordoned = cordoned
	return nil
}
