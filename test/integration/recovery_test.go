package integration

import (
	"testing"
	"time"

	runtimeapi "k8s.io/cri-api/pkg/apis/runtime/v1"

	"github.com/lastout/lastout/test/fakeruntime"
	"github.com/lastout/lastout/test/internal/kit"
)

// The kubelet answers lost stop calls by stopping the sandbox, which kills what still runs. The new daemon has
// no record of this pod's stop, and learns of the pod only from a runtime that is slow to list it.
func TestASandboxStopWaitsForTheFirstList(t *testing.T) {
	onNode(t, kit.Options{Gate: true}, func(r *rig) {
		r.Add(meshed("web"))
		r.settle()
		listed, err := r.Kubelet.CRI.ListPodSandbox(r.t.Context(), &runtimeapi.ListPodSandboxRequest{})
		if err != nil {
			r.t.Fatal(err)
		}
		r.Stop()
		r.Runtime.Hang(true)
		time.AfterFunc(8*s, func() { r.Runtime.Hang(false) })
		r.Start()
		if _, err := r.Kubelet.CRI.StopPodSandbox(r.t.Context(), &runtimeapi.StopPodSandboxRequest{PodSandboxId: listed.GetItems()[0].GetId()}); err != nil {
			r.t.Error(err)
		}
		r.want("web/app", fakeruntime.Kill)
		r.want("web/app", fakeruntime.Term, 8)
		r.want("web/istio-proxy", fakeruntime.Term, 23)
	})
}
