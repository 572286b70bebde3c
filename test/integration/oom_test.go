package integration

import (
	"net/http"
	"testing"

	runtimeapi "k8s.io/cri-api/pkg/apis/runtime/v1"

	"github.com/lastout/lastout/daemon/control"
)

func TestTheKubeletsScoreIsStillKnownAfterTheGateHasChangedIt(t *testing.T) {
	onNode(t, gated, func(r *rig) {
		uid := r.Add(pod("web", container{Name: "app", Score: 650}, container{Name: "istio-proxy", Score: 995}))
		r.settle()
		r.Runtime.Exit(r.Runtime.ID(uid, "istio-proxy"), 1)
		if err := r.Kubelet.Create(r.Runtime.CreateRequest(uid, "istio-proxy")); err != nil {
			r.t.Fatal(err)
		}
		r.Restart(s)
		r.settle()
		created, err := r.Kubelet.CRI.ContainerStatus(r.t.Context(), &runtimeapi.ContainerStatusRequest{ContainerId: r.Runtime.ID(uid, "istio-proxy")})
		if got := created.GetStatus().GetResources().GetLinux().GetOomScoreAdj(); got != 650 {
			r.t.Errorf("the sidecar was created with the score %d, want 650 (error: %v)", got, err)
		}
		score := ask[control.PodPlan](r, http.MethodGet, "/v1/plan/pod?pod=default/web").Containers[1].OOMScore
		if score == nil || score.Before != 995 || score.After != 650 {
			r.t.Errorf("the plan gives the sidecar %+v, want 995 to 650", score)
		}
	})
}
