package intercept

import (
	"context"

	runtimeapi "k8s.io/cri-api/pkg/apis/runtime/v1"

	"github.com/lastout/lastout/cri/gate"
	"github.com/lastout/lastout/internal/decide"
)

// containerStatus lets the apps decide a run-to-completion pod's result. It does
// so also while paused: the containers in question have been stopped already.
func (i interceptor) containerStatus(_ context.Context, call *gate.Call[*runtimeapi.ContainerStatusRequest, *runtimeapi.ContainerStatusResponse]) (*runtimeapi.ContainerStatusResponse, error) {
	resp, err := call.Forward(call.Request)
	if s := resp.GetStatus(); s.GetState() == runtimeapi.ContainerState_CONTAINER_EXITED {
		exit := i.Ledger.Ruling(s.Id).Apply(decide.Exit{Code: s.ExitCode, Reason: s.Reason, Message: s.Message})
		s.ExitCode, s.Reason, s.Message = exit.Code, exit.Reason, exit.Message
	}
	return resp, err
}

// runtimeStatus makes a kubelet that stays up during a shutdown report its node
// as not ready. With only the network condition false, it still stops pods.
func (i interceptor) runtimeStatus(_ context.Context, call *gate.Call[*runtimeapi.StatusRequest, *runtimeapi.StatusResponse]) (*runtimeapi.StatusResponse, error) {
	resp, err := call.Forward(call.Request)
	for _, c := range resp.GetStatus().GetConditions() {
		if c.GetType() == runtimeapi.NetworkReady && i.Rules().Closed() {
			c.Status, c.Reason, c.Message = false, "NodeShutdown", decide.ShuttingDown
		}
	}
	return resp, err
}
