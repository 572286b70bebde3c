package pods

import (
	"context"

	"google.golang.org/protobuf/proto"
	runtimeapi "k8s.io/cri-api/pkg/apis/runtime/v1"

	"github.com/lastout/lastout/cri"
	"github.com/lastout/lastout/cri/gate"
	"github.com/lastout/lastout/oom"
	"github.com/lastout/lastout/shutdown"
	"github.com/lastout/lastout/shutdown/machine"
)

// podUIDLabel marks the sandboxes that are the kubelet's.
const podUIDLabel = "io.kubernetes.pod.uid"

func (i interceptor) runPodSandbox(_ context.Context, call *gate.Call[*runtimeapi.RunPodSandboxRequest, *runtimeapi.RunPodSandboxResponse]) (*runtimeapi.RunPodSandboxResponse, error) {
	if i.Rules().Closed() {
		return nil, refuse(machine.ShuttingDown)
	}
	defer i.Runtime.Poke()
	return call.Forward(call.Request)
}

// startContainer lets a container start even on a closed node. Refusing would
// leave it half made, and its pod's termination takes it in.
func (i interceptor) startContainer(ctx context.Context, call *gate.Call[*runtimeapi.StartContainerRequest, *runtimeapi.StartContainerResponse]) (resp *runtimeapi.StartContainerResponse, err error) {
	defer i.Runtime.Poke()
	start := machine.Call{Kind: machine.CallStart, Target: call.Request.GetContainerId()}
	err = i.ask(ctx, i.upgradedBy(start.Target), start, call.Hold, func(machine.Forward) error {
		resp, err = call.Forward(call.Request)
		return err
	})
	return resp, err
}

// upgradedBy returns the UID of a new instance's pod, if that has a kept instance. No other start has to wait.
func (i interceptor) upgradedBy(id string) string {
	if uid, ok := i.successors.Get(id); ok {
		return uid.(string)
	}
	// The last daemon may have seen it created.
	if pod, _ := i.Cache.Owner(id); i.Ledger.Keeps(pod.UID) {
		return pod.UID
	}
	return ""
}

func (i interceptor) createContainer(ctx context.Context, call *gate.Call[*runtimeapi.CreateContainerRequest, *runtimeapi.CreateContainerResponse]) (resp *runtimeapi.CreateContainerResponse, err error) {
	req, rules := call.Request, i.Rules()
	meta, pod := req.GetConfig().GetMetadata(), i.podBeingBuilt(req)
	plan := rules.Policy.Plan(pod)
	m, _ := plan.Member(meta.GetName())
	if m.Essential && meta.GetAttempt() > 0 || plan.OrderedStart {
		// The machine has to see why an essential container is created again, and
		// whether the kubelet has just removed all containers to start the pod afresh.
		i.relist(ctx)
	}
	if rules.Upgrade.On {
		cri.NoteImage(req.GetConfig())
	}
	if resources := req.GetConfig().GetLinux().GetResources(); resources != nil && rules.Scores.On {
		asked := int(resources.GetOomScoreAdj())
		if score := oom.AtCreate(pod, plan, meta.GetName(), asked, i.Capacity); score != asked {
			cri.OverrideScore(req.GetConfig(), score)
			i.Metrics.ScoreSetAtCreate()
		}
	}
	create := machine.Call{Kind: machine.CallCreate, Target: req.GetPodSandboxId(), Container: meta.GetName(), Attempt: meta.GetAttempt(), Ordered: plan.OrderedStart}
	err = i.ask(ctx, pod.UID, create, call.Hold, func(machine.Forward) error {
		resp, err = call.Forward(req)
		return err
	})
	if err == nil && req.GetSandboxConfig().GetLabels()[podUIDLabel] != "" && pod.UID != "" {
		request, _ := proto.Marshal(req) // it has just been sent
		i.Tell(pod.UID, machine.Created{Sandbox: create.Target, Container: meta.GetName(), ID: resp.GetContainerId(), Request: request})
		if i.Ledger.Keeps(pod.UID) {
			i.successors.Add(resp.GetContainerId(), pod.UID)
		}
	}
	return resp, err
}

// podBeingBuilt returns the pod of a create request, which may be newer than the cache.
func (i interceptor) podBeingBuilt(req *runtimeapi.CreateContainerRequest) shutdown.Pod {
	sandbox := req.GetSandboxConfig()
	uid, name := sandbox.GetMetadata().GetUid(), req.GetConfig().GetMetadata().GetName()
	pod, ok := i.Cache.Pod(uid)
	if !ok {
		pod, ok = i.Cache.Spec(uid)
	}
	if !ok {
		pod = shutdown.Pod{
			UID: uid, Namespace: sandbox.GetMetadata().GetNamespace(), Name: sandbox.GetMetadata().GetName(),
			Labels: sandbox.GetLabels(), Annotations: sandbox.GetAnnotations(),
		}
	}
	if _, ok := pod.Container(name); !ok && !pod.HasSpec {
		pod.Containers = append(pod.Containers, shutdown.Container{Name: name})
	}
	return pod
}
