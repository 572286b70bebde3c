package daemon

import (
	"context"
	"fmt"
	"slices"
	"time"

	runtimeapi "k8s.io/cri-api/pkg/apis/runtime/v1"

	"github.com/lastout/lastout/cri/gate"
	"github.com/lastout/lastout/daemon/internal/runner"
	"github.com/lastout/lastout/shutdown"
)

// recovering is how long after its start the daemon expects calls that follow
// from one that failed while it was away.
const recovering = 30 * time.Second

func (d *daemon) stopContainer(ctx context.Context, call *gate.Call[*runtimeapi.StopContainerRequest, *runtimeapi.StopContainerResponse]) (resp *runtimeapi.StopContainerResponse, err error) {
	req, arrived := call.Request, d.now()
	var ticket *runner.Ticket
	// A timeout of 0 means SIGKILL now. The kubelet never sends it; an operator's tool may.
	if pod, c, ok := d.locate(ctx, req.GetContainerId()); ok && req.GetTimeout() > 0 {
		timeout := time.Duration(min(req.GetTimeout(), 1<<31)) * time.Second
		ticket = d.ask(pod, req.GetContainerId(), shutdown.Call{Container: c.Name, Timeout: timeout})
	}
	if ticket == nil {
		return call.Forward(req)
	}
	defer func() { ticket.Done(err) }()
	if _, err := ticket.Wait(ctx, call.Hold); err != nil {
		return nil, err
	}
	// The timeout counts from the call, so the time held comes off it.
	if held := int64(d.now().Sub(arrived) / time.Second); held > 0 {
		req.Timeout = max(req.GetTimeout()-held, min(req.GetTimeout(), int64(shutdown.Floor/time.Second)))
	}
	return call.Forward(req)
}

func (d *daemon) execSync(ctx context.Context, call *gate.Call[*runtimeapi.ExecSyncRequest, *runtimeapi.ExecSyncResponse]) (*runtimeapi.ExecSyncResponse, error) {
	req := call.Request
	var ticket *runner.Ticket
	// Probes always have a timeout, and hooks never do.
	if req.GetTimeout() == 0 {
		pod, c, ok := d.locate(ctx, req.GetContainerId())
		if ok && c.PreStop != nil && c.PreStop.Kind == shutdown.HookExec && slices.Equal(c.PreStop.Command, req.GetCmd()) {
			ticket = d.ask(pod, req.GetContainerId(), shutdown.Call{Container: c.Name, Hook: true})
		}
	}
	if ticket == nil {
		return call.Forward(req)
	}
	if forward, err := ticket.Wait(ctx, call.Hold); err != nil || !forward {
		ticket.Done(err)
		return &runtimeapi.ExecSyncResponse{}, err
	}
	resp, err := call.Forward(req)
	if code := resp.GetExitCode(); code != 0 {
		ticket.Done(fmt.Errorf("exit code %d", code))
	} else {
		ticket.Done(err)
	}
	return resp, err
}

// locate finds the container that has, or in this termination had, an instance.
func (d *daemon) locate(ctx context.Context, id string) (shutdown.Pod, shutdown.Container, bool) {
	if uid, m, ok := d.stops.Member(id); ok {
		pod, _ := d.pods.Pod(uid)
		pod.UID = uid
		return pod, shutdown.Container{Name: m.Name, PreStop: m.PreStop}, true
	}
	for tries := 0; ; tries++ {
		pod, _ := d.pods.Owner(id)
		for _, c := range pod.Containers {
			if c.ID == id && c.State != shutdown.Created {
				return pod, c, c.State == shutdown.Running
			}
		}
		if tries > 0 {
			return shutdown.Pod{}, shutdown.Container{}, false
		}
		d.refresh(ctx)
	}
}

// ask hands a call to the pod's termination, and begins one if need be. Pods
// without sidecars get one too: it is the record that saves their drain if the
// gate dies under it.
func (d *daemon) ask(pod shutdown.Pod, id string, call shutdown.Call) *runner.Ticket {
	s, node := d.current(), d.activeNode()
	plan := s.policy.Plan(pod)
	driver := shutdown.Observer
	if s.enforcing() && s.Pods.Enabled {
		driver = shutdown.Kubelet
	}
	before := func(t *shutdown.Termination, now time.Time) *shutdown.Termination {
		// What was only watched so far can be ordered, now that calls arrive.
		if t == nil || t.Driver == shutdown.Observer && driver == shutdown.Kubelet && len(t.Events) == 0 {
			if m, _ := plan.Member(call.Container); m.ID != id {
				return nil
			}
			t = d.withRevival(shutdown.Suspect(plan, call, driver, now))
		}
		if t.Plan.SandboxID == pod.SandboxID {
			t.Update(now, plan)
		}
		if !call.Hook && now.Sub(d.started) < recovering {
			t.MissedHook(now, call.Container)
		}
		return t
	}
	return d.stops.Ask(pod.UID, id, call, before, func(t *shutdown.Termination, now time.Time) {
		if node != nil && (node.method == shutdown.MethodAssist || node.method == shutdown.MethodObserve) {
			t.Join(now, shutdown.TriggerNode)
		} else if pod.Deleted {
			t.Confirm(now)
		}
	})
}

// stopPodSandbox guards a drain. The runtime kills whatever still runs in a
// sandbox that is stopped, and the kubelet stops it as soon as its container
// stops have returned, even if they failed because the gate restarted. So lastout
// first finishes the termination itself. In observe mode it does so too, since
// the fault is the gate's own; but it then gives the apps the whole grace.
func (d *daemon) stopPodSandbox(ctx context.Context, call *gate.Call[*runtimeapi.StopPodSandboxRequest, *runtimeapi.StopPodSandboxResponse]) (*runtimeapi.StopPodSandboxResponse, error) {
	defer d.runtime.Poke()
	s, sandbox := d.current(), call.Request.GetPodSandboxId()
	uid, terminating := d.stops.Sandbox(sandbox)
	pod, known := d.pods.Owner(sandbox)
	if !terminating && (pod.Running() || !known && d.now().Sub(d.started) < recovering) {
		d.refresh(ctx)
		pod, _ = d.pods.Owner(sandbox)
	}
	if !s.acts() || !terminating && (!pod.Running() || pod.SandboxID != sandbox) {
		return call.Forward(call.Request)
	}
	if !terminating {
		uid = pod.UID
	}
	plan := s.policy.Plan(pod)
	spent := terminating || d.history.covers(firstRunning(plan))
	var left time.Duration
	done := d.stops.Edit(uid, func(t *shutdown.Termination, now time.Time) *shutdown.Termination {
		if t == nil && spent {
			return nil // it has had its time
		} else if t == nil {
			t = shutdown.Begin(plan, shutdown.TriggerDelete, shutdown.Kubelet, now)
		}
		t.Guess, t.Gentle = false, false
		if len(t.Live()) > 0 && t.Driver != shutdown.Lastout {
			if !s.enforcing() || !s.Pods.Enabled {
				t.Plan.Reserve = shutdown.Reserve{}
			}
			t.Interrupt(now, "the kubelet moved on to the sandbox", false)
			t.TakeOver(now, shutdown.KubeletDone)
		}
		left = max(0, t.Deadline.Sub(now))
		return t
	})
	call.Hold(left + recovering)
	for {
		select {
		case <-done:
			return call.Forward(call.Request)
		case <-ctx.Done():
			return nil, ctx.Err()
		case <-time.After(100 * time.Millisecond):
			if !d.current().acts() {
				return call.Forward(call.Request)
			}
		}
	}
}

func firstRunning(plan shutdown.Plan) string {
	for _, m := range plan.Members {
		if m.ID != "" {
			return m.ID
		}
	}
	return ""
}
