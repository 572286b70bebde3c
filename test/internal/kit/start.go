package kit

import (
	"context"
	"errors"
	"fmt"

	runtimeapi "k8s.io/cri-api/pkg/apis/runtime/v1"

	"github.com/lastout/lastout/internal/fakeruntime"
)

// ErrPostStart says that the kubelet stopped a new container because its postStart hook failed.
var ErrPostStart = errors.New("the postStart hook failed")

// SyncPod has the kubelet start what a scheduled pod lacks: a sandbox, and then each
// container that does not run. It stops at the first error, and leaves a pod that
// is terminating alone.
func (n *Node) SyncPod(p Pod) error {
	p = p.withDefaults()
	k := n.Kubelet
	ctx := k.context()
	release, err := k.occupy(ctx, p.UID)
	if err != nil {
		return err
	}
	defer release()
	if k.terminating(p.UID) || !n.API.Has(p.UID) {
		return errors.New("the pod is terminating")
	}
	if err := k.ensureSandbox(ctx, n.Runtime.Expect(p.Pod)); err != nil {
		return err
	}
	running, err := k.running(ctx, p.UID)
	if err != nil {
		return err
	}
	for _, c := range p.Containers {
		if running[c.Name] != "" {
			continue
		}
		if err := k.Create(n.Runtime.CreateRequest(p.UID, c.Name)); err != nil {
			return err
		}
		if c.PostStartTakes > 0 {
			if err := k.postStart(ctx, p.UID, c.Name, n.Runtime.ID(p.UID, c.Name)); err != nil {
				return err
			}
		}
	}
	return nil
}

func (k *Kubelet) ensureSandbox(ctx context.Context, req *runtimeapi.RunPodSandboxRequest) error {
	ready, err := k.CRI.ListPodSandbox(ctx, &runtimeapi.ListPodSandboxRequest{Filter: &runtimeapi.PodSandboxFilter{
		State:         &runtimeapi.PodSandboxStateValue{State: runtimeapi.PodSandboxState_SANDBOX_READY},
		LabelSelector: map[string]string{uidLabel: req.GetConfig().GetMetadata().GetUid()},
	}})
	if err == nil && len(ready.GetItems()) == 0 {
		_, err = k.CRI.RunPodSandbox(ctx, req)
	}
	return err
}

func (k *Kubelet) postStart(ctx context.Context, uid, name, id string) error {
	_, err := k.CRI.ExecSync(ctx, &runtimeapi.ExecSyncRequest{ContainerId: id, Cmd: []string{fakeruntime.PostStart}})
	if err == nil || ctx.Err() != nil {
		return err
	}
	spec := k.api.spec(uid)
	c, _ := spec.Container(name)
	_ = k.killContainer(ctx, c, id, spec.Grace, nil) // a real kubelet only logs this error
	return fmt.Errorf("%w: %w", ErrPostStart, err)
}

// occupy takes a pod's worker, which never starts and terminates a pod at once.
func (k *Kubelet) occupy(ctx context.Context, uid string) (release func(), err error) {
	for {
		k.mu.Lock()
		busy := k.workers[uid]
		if busy == nil {
			done := make(chan struct{})
			k.workers[uid] = done
			k.mu.Unlock()
			return func() {
				k.mu.Lock()
				defer k.mu.Unlock()
				delete(k.workers, uid)
				close(done)
			}, nil
		}
		k.mu.Unlock()
		select {
		case <-busy:
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
}

func (k *Kubelet) terminating(uid string) bool {
	k.mu.Lock()
	defer k.mu.Unlock()
	return k.pending[uid] != nil
}
