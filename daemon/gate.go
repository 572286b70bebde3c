package daemon

import (
	"context"
	"fmt"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"
	runtimeapi "k8s.io/cri-api/pkg/apis/runtime/v1"

	"github.com/lastout/lastout/cri"
	"github.com/lastout/lastout/cri/gate"
	"github.com/lastout/lastout/daemon/internal/ledger"
	"github.com/lastout/lastout/oom"
	"github.com/lastout/lastout/shutdown"
)

var errShuttingDown = status.Error(codes.FailedPrecondition, "lastout: the node is shutting down")

// newGate builds the gate, and returns what releases it.
func (d *daemon) newGate() (release func(), err error) {
	upstream, err := gate.Dial("runtime", d.Dial)
	if err != nil {
		return nil, err
	}
	d.gate = gate.New(gate.Options{
		Upstream: upstream, Log: d.Log, IsKubelet: d.IsKubelet,
		OnLatency: func(added time.Duration) { d.metrics.GateLatency(added) },
		OnFault:   func(string) { d.metrics.GateFault() },
		Interceptors: gate.Interceptors{
			StopContainer: d.stopContainer, ExecSync: d.execSync, StopPodSandbox: d.stopPodSandbox,
			RunPodSandbox: d.runPodSandbox, CreateContainer: d.createContainer, StartContainer: d.startContainer,
			ContainerStatus: d.containerStatus, Status: d.runtimeStatus,
		},
	})
	return func() {
		d.gate.Stop()
		_ = upstream.Close()
	}, nil
}

// closed reports whether the node takes no new containers.
func (d *daemon) closed() bool {
	n := d.activeNode()
	return n != nil && d.current().acts() && (n.method == shutdown.MethodFence || n.method == shutdown.MethodEvict)
}

func (d *daemon) runPodSandbox(_ context.Context, call *gate.Call[*runtimeapi.RunPodSandboxRequest, *runtimeapi.RunPodSandboxResponse]) (*runtimeapi.RunPodSandboxResponse, error) {
	if d.closed() {
		return nil, errShuttingDown
	}
	defer d.runtime.Poke()
	return call.Forward(call.Request)
}

func (d *daemon) startContainer(_ context.Context, call *gate.Call[*runtimeapi.StartContainerRequest, *runtimeapi.StartContainerResponse]) (*runtimeapi.StartContainerResponse, error) {
	// A container created just before the gate closed may start. Refusing would
	// leave it half made, and its pod's termination takes it in.
	defer d.runtime.Poke()
	return call.Forward(call.Request)
}

func (d *daemon) createContainer(ctx context.Context, call *gate.Call[*runtimeapi.CreateContainerRequest, *runtimeapi.CreateContainerResponse]) (*runtimeapi.CreateContainerResponse, error) {
	if d.closed() {
		return nil, errShuttingDown
	}
	req, s := call.Request, d.current()
	uid, meta := req.GetSandboxConfig().GetMetadata().GetUid(), req.GetConfig().GetMetadata()
	pod := d.podBeingBuilt(req)
	plan := s.policy.Plan(pod)
	if s.enforcing() && d.refusesToRestart(ctx, pod, plan, req) {
		return nil, status.Error(codes.FailedPrecondition, "lastout: an essential container died, and the whole pod is about to restart")
	}
	if resources := req.GetConfig().GetLinux().GetResources(); resources != nil && s.enforcing() && s.OOM.Enabled {
		asked := int(resources.GetOomScoreAdj())
		if score := oom.AtCreate(pod, plan, meta.GetName(), asked, d.capacity); score != asked {
			cri.OverrideScore(req.GetConfig(), score)
			d.metrics.ScoreSetAtCreate()
		}
	}
	resp, err := call.Forward(req)
	if m, _ := plan.Member(meta.GetName()); err == nil && s.Revive.Enabled && (m.Role == shutdown.Sidecar || plan.Blind) {
		if request, err := proto.Marshal(req); err == nil && req.GetSandboxConfig().GetLabels()[podUIDLabel] != "" {
			d.recipes.put(uid, meta.GetName(), recipe{resp.GetContainerId(), request})
		}
	}
	return resp, err
}

const podUIDLabel = "io.kubernetes.pod.uid"

// podBeingBuilt returns the pod of a create request, which may be newer than the cache.
func (d *daemon) podBeingBuilt(req *runtimeapi.CreateContainerRequest) shutdown.Pod {
	sandbox := req.GetSandboxConfig()
	uid, name := sandbox.GetMetadata().GetUid(), req.GetConfig().GetMetadata().GetName()
	pod, ok := d.pods.Pod(uid)
	if !ok {
		if pod, ok = d.pods.Spec(uid); !ok {
			pod = shutdown.Pod{
				UID: uid, Namespace: sandbox.GetMetadata().GetNamespace(), Name: sandbox.GetMetadata().GetName(),
				Labels: sandbox.GetLabels(), Annotations: sandbox.GetAnnotations(),
			}
		}
	}
	if _, ok := pod.Container(name); !ok && !pod.HasSpec {
		pod.Containers = append(pod.Containers, shutdown.Container{Name: name})
	}
	return pod
}

// refusesToRestart reports whether the request's sandbox is to be rebuilt. The
// kubelet may notice an essential container's death before we do.
func (d *daemon) refusesToRestart(ctx context.Context, pod shutdown.Pod, plan shutdown.Plan, req *runtimeapi.CreateContainerRequest) bool {
	rebuilding := func() bool { return d.ledger.Entry(pod.UID).Rebuilding == req.GetPodSandboxId() }
	if m, _ := plan.Member(req.GetConfig().GetMetadata().GetName()); m.Essential && req.GetConfig().GetMetadata().GetAttempt() > 0 && !rebuilding() {
		d.refresh(ctx)
		if pod, ok := d.pods.Pod(pod.UID); ok && pod.SandboxID == req.GetPodSandboxId() {
			plan := d.current().policy.Plan(pod)
			if dead, ok := shutdown.DeadEssential(pod, plan); ok {
				d.rebuild(pod, plan, dead)
			}
		}
	}
	return req.GetPodSandboxId() != "" && rebuilding()
}

// containerStatus lets the apps decide a run-to-completion pod's result. It does
// so also while paused: the containers in question have been stopped already.
func (d *daemon) containerStatus(_ context.Context, call *gate.Call[*runtimeapi.ContainerStatusRequest, *runtimeapi.ContainerStatusResponse]) (*runtimeapi.ContainerStatusResponse, error) {
	resp, err := call.Forward(call.Request)
	s := resp.GetStatus()
	if s.GetState() != runtimeapi.ContainerState_CONTAINER_EXITED {
		return resp, err
	}
	switch verdict := d.ledger.Verdict(s.GetId()); {
	case verdict == ledger.Excused && s.GetExitCode() != 0:
		s.Message = fmt.Sprintf("lastout: this sidecar's apps were done, and they decide the result; its own exit code was %d", s.GetExitCode())
		s.ExitCode, s.Reason = 0, "Completed"
	case verdict == ledger.Interrupted && s.GetExitCode() == 0:
		s.Message = "lastout: a node shutdown interrupted this container; its own exit code was 0"
		s.ExitCode, s.Reason = 143, "Error"
	}
	return resp, err
}

// runtimeStatus makes a kubelet that stays up during a shutdown report its node
// as not ready. With only the network condition false, it still stops pods.
func (d *daemon) runtimeStatus(_ context.Context, call *gate.Call[*runtimeapi.StatusRequest, *runtimeapi.StatusResponse]) (*runtimeapi.StatusResponse, error) {
	resp, err := call.Forward(call.Request)
	if d.closed() {
		for _, c := range resp.GetStatus().GetConditions() {
			if c.GetType() == runtimeapi.NetworkReady {
				c.Status, c.Reason, c.Message = false, "NodeShutdown", "lastout: the node is shutting down"
			}
		}
	}
	return resp, err
}
