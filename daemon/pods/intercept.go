package pods

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	runtimeapi "k8s.io/cri-api/pkg/apis/runtime/v1"
	"k8s.io/utils/lru"

	"github.com/lastout/lastout/cri/gate"
	"github.com/lastout/lastout/daemon/work"
	"github.com/lastout/lastout/shutdown"
	"github.com/lastout/lastout/shutdown/machine"
)

// This file turns each call at the gate into an input for its pod's
// machine, and the machine's effect into the call's answer.

const (
	// listWait bounds a list of pods that a call is waiting behind.
	listWait = time.Second
	// firstListPoll is how often a call looks whether it has still to wait for the daemon's first list.
	firstListPoll = 100 * time.Millisecond
)

type interceptor struct {
	*Executor
	// successors holds the pod of each instance that was just created beside a kept one.
	// Its start comes before the runtime's next list.
	successors *lru.Cache
}

// maxSuccessors is far more than a node upgrades at once.
const maxSuccessors = 512

// NewInterceptor returns the gate's interceptors.
func NewInterceptor(e *Executor) gate.Interceptors {
	i := interceptor{e, lru.New(maxSuccessors)}
	return gate.Interceptors{
		StopContainer: i.stopContainer, ExecSync: i.execSync, StopPodSandbox: i.stopPodSandbox,
		RunPodSandbox: i.runPodSandbox, CreateContainer: i.createContainer, StartContainer: i.startContainer,
		ContainerStatus: i.containerStatus, Status: i.runtimeStatus,
		PodSandboxStatus: i.podSandboxStatus, ContainerEvent: i.containerEvent,
	}
}

// ask puts a call to a pod's machine, and calls forward if and when it says so.
// With no pod there is nobody to ask.
func (i interceptor) ask(ctx context.Context, uid string, call machine.Call, hold func(time.Duration), forward func(machine.Forward) error) error {
	if uid == "" {
		return forward(machine.Forward{})
	}
	if deadline, ok := ctx.Deadline(); ok {
		call.Within = time.Until(deadline)
	}
	id, answer, err := i.Ask(ctx, uid, call, func(h machine.Hold) { hold(h.For) })
	switch answer := answer.(type) {
	case machine.Forward:
		err = forward(answer)
	case machine.Reply:
		if answer.Refusal != "" {
			err = refuse(answer.Refusal)
		}
	}
	hungUp := errors.Is(context.Cause(ctx), context.Canceled)
	i.Tell(uid, machine.CallEnded{Call: id, Result: Result(err), Overtaken: gate.Overtaken(ctx), HungUp: hungUp})
	return err
}

func refuse(why string) error { return status.Error(codes.FailedPrecondition, why) }

func (i interceptor) stopContainer(ctx context.Context, call *gate.Call[*runtimeapi.StopContainerRequest, *runtimeapi.StopContainerResponse]) (resp *runtimeapi.StopContainerResponse, err error) {
	req := call.Request
	resp = new(runtimeapi.StopContainerResponse) // the answer, if the machine gives it
	stop := machine.Call{Kind: machine.CallStop, Target: req.GetContainerId(), Timeout: time.Duration(min(req.GetTimeout(), 1<<31)) * time.Second}
	err = i.ask(ctx, i.ownerOfInstance(ctx, stop.Target, call.Hold), stop, call.Hold, func(f machine.Forward) error {
		if f.Timeout > 0 {
			req.Timeout = int64(f.Timeout / time.Second)
		}
		resp, err = call.Forward(req)
		return err
	})
	return resp, err
}

func (i interceptor) execSync(ctx context.Context, call *gate.Call[*runtimeapi.ExecSyncRequest, *runtimeapi.ExecSyncResponse]) (*runtimeapi.ExecSyncResponse, error) {
	req := call.Request
	if req.GetTimeout() != 0 {
		return call.Forward(req)
	}
	resp := new(runtimeapi.ExecSyncResponse)
	exec := machine.Call{Kind: machine.CallExec, Target: req.GetContainerId(), Command: req.GetCmd()}
	err := i.ask(ctx, i.ownerOfInstance(ctx, exec.Target, call.Hold), exec, call.Hold, func(machine.Forward) (err error) {
		if resp, err = call.Forward(req); resp.GetExitCode() != 0 {
			return exitError(resp.GetExitCode())
		}
		return err
	})
	if errors.As(err, new(exitError)) {
		return resp, nil
	}
	return resp, err
}

// exitError is a failure to the machine, though the call itself succeeded.
type exitError int32

func (e exitError) Error() string { return fmt.Sprintf("exit code %d", int32(e)) }

func (i interceptor) stopPodSandbox(ctx context.Context, call *gate.Call[*runtimeapi.StopPodSandboxRequest, *runtimeapi.StopPodSandboxResponse]) (resp *runtimeapi.StopPodSandboxResponse, err error) {
	defer i.Runtime.Poke()
	stop := machine.Call{Kind: machine.CallStopSandbox, Target: call.Request.GetPodSandboxId()}
	err = i.ask(ctx, i.ownerOfSandbox(ctx, stop.Target, call.Hold), stop, call.Hold, func(machine.Forward) error {
		resp, err = call.Forward(call.Request)
		return err
	})
	return resp, err
}

// ownerOfInstance returns the UID of an instance's pod, or "".
func (i interceptor) ownerOfInstance(ctx context.Context, id string, hold func(time.Duration)) string {
	return i.owner(ctx, id, hold, func(pod shutdown.Pod) bool {
		return !slices.ContainsFunc(pod.Containers, func(c shutdown.Container) bool { return c.ID == id && c.State != shutdown.Created })
	})
}

// ownerOfSandbox returns the UID of a sandbox's pod, or "". A pod that seems to
// run is listed again, since its machine would hold the call for it.
func (i interceptor) ownerOfSandbox(ctx context.Context, id string, hold func(time.Duration)) string {
	return i.owner(ctx, id, hold, shutdown.Pod.Running)
}

// owner looks up the target of a stop or a hook. mayBeStale is given its pod as last listed, or the zero pod.
func (i interceptor) owner(ctx context.Context, id string, hold func(time.Duration), mayBeStale func(shutdown.Pod) bool) string {
	if uid, ok := i.Stopping(id); ok {
		return uid
	}
	// A list that fails does not end this wait, since the watcher tries again.
	for !i.Cache.Complete() && i.Rules().WaitsForFirstList() && work.Sleep(ctx, firstListPoll) {
		hold(machine.HoldSlack)
	}
	pod, _ := i.Cache.Owner(id)
	if mayBeStale(pod) {
		i.relist(ctx)
		pod, _ = i.Cache.Owner(id)
	}
	return pod.UID
}

// relist brings the pods up to date, unless the runtime is too slow to say.
func (i interceptor) relist(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, listWait)
	defer cancel()
	if err := i.Runtime.Refresh(ctx); err != nil {
		i.Log.Debug("going on with the pods as last seen", "error", err)
	}
}
