package kit

import (
	"cmp"

	runtimeapi "k8s.io/cri-api/pkg/apis/runtime/v1"

	"github.com/lastout/lastout/shutdown"
)

// Phase is the result of a pod that runs to completion.
type Phase string

// The phases, spelled as in Kubernetes.
const (
	Running   Phase = "Running"
	Succeeded Phase = "Succeeded"
	Failed    Phase = "Failed"
)

// Phase returns a pod's phase. It outlasts the pod's object, as a Job's status does.
func (a *API) Phase(uid string) Phase {
	a.mu.Lock()
	defer a.mu.Unlock()
	return cmp.Or(a.phases[uid], Running)
}

// Conclude gives a pod its final phase, unless it has one.
func (a *API) Conclude(uid string, phase Phase) {
	a.edit(func() {
		a.phases[uid] = cmp.Or(a.phases[uid], phase)
		if spec, ok := a.specs[uid]; ok {
			spec.Finished = true
			a.specs[uid], a.dirty[uid] = spec, true
		}
	})
}

// SyncPhase reads the exit codes of a pod that runs to completion, and concludes
// the pod if none of its containers runs or is to run again. A container that the
// runtime no longer has counts as killed.
func (k *Kubelet) SyncPhase(uid string) error {
	ctx, spec := k.context(), k.api.spec(uid)
	filter := &runtimeapi.ContainerFilter{LabelSelector: map[string]string{uidLabel: uid}}
	list, err := k.CRI.ListContainers(ctx, &runtimeapi.ListContainersRequest{Filter: filter})
	if err != nil {
		return err
	}
	phase := Succeeded
	if len(list.GetContainers()) < len(spec.Containers) {
		phase = Failed
	}
	for _, c := range list.GetContainers() {
		if c.GetState() != runtimeapi.ContainerState_CONTAINER_EXITED {
			return nil
		}
		reply, err := k.CRI.ContainerStatus(ctx, &runtimeapi.ContainerStatusRequest{ContainerId: c.GetId()})
		if err != nil {
			return err
		}
		if reply.GetStatus().GetExitCode() != 0 {
			phase = Failed
		}
	}
	if phase == Succeeded || spec.RestartPolicy == shutdown.RestartNever {
		k.api.Conclude(uid, phase)
	}
	return nil
}
