package daemon

import (
	"cmp"
	"context"
	"log/slog"
	"slices"
	"time"

	"github.com/lastout/lastout/daemon/health"
)

const (
	surveyEvery = 30 * time.Second
	accessEvery = 10 * time.Minute
	// engagedFor is how long after a call the kubelet counts as using the gate.
	// It lists containers every second.
	engagedFor = 10 * time.Second
)

// facts returns what is known now, without I/O.
func (d *daemon) facts() health.Facts {
	d.mu.Lock()
	f := d.host
	d.mu.Unlock()
	s := d.current()
	f.Config, f.ConfigErr, f.NeedsRestart, f.Paused = s.Config, s.err, s.NeedsRestart(*s.atStart), s.paused
	f.InPod, f.Vendor, f.ClaimErr, f.ListenErr = d.OwnPodUID != "", d.Vendor, d.ClaimErr, d.ListenErr
	f.Lock = d.Logind.State()
	_, f.RuntimeErr = d.runtime.Info()
	f.APIErr = d.API.Err()
	f.GateEngaged = d.engaged()
	f.OpaquePods = int(d.opaque.Load())
	f.StoreErr = cmp.Or(d.state.Err(), d.run.Err())
	return f
}

// engaged reports whether the kubelet's calls are arriving through the gate.
func (d *daemon) engaged() bool {
	last := d.gate.LastKubeletCall()
	return !last.IsZero() && time.Since(last) < engagedFor
}

// passedBy reports whether the kubelet's calls go straight to the runtime. A daemon
// that has just started with a gate cannot know yet: they may be queued there.
func (d *daemon) passedBy() bool {
	return !d.engaged() && (d.Gate == nil || d.now().Sub(d.started) >= recovering)
}

// surveyHost gathers the facts that take I/O, and raises logind's delay.
func (d *daemon) surveyHost(limit time.Duration) {
	ctx, cancel := context.WithTimeout(d.life, limit)
	defer cancel()
	var f health.Facts
	f.Kubelet, f.KubeletErr = d.Host.Kubelet(ctx)
	if s := d.current(); s.enforcing() && s.Node.Enabled {
		// Our file overrides the kubelet's. If it gave less than the kubelet wants,
		// the kubelet would switch its own graceful shutdown off.
		f.DelayErr = d.Host.RaiseDelay(ctx, max(s.Node.Grace, f.Kubelet.ShutdownGrace))
	}
	f.DelayFile, _, _ = d.Host.DelaySource()
	f.Gate = d.Host.GateState(ctx)
	f.SystemdVersion, _ = d.Host.SystemdVersion(ctx) // 0 stands for unknown
	f.ScopesOrdered = d.OwnPodUID == "" && d.Host.ScopesOrdered()

	d.mu.Lock()
	defer d.mu.Unlock()
	f.OOMErr, f.APIDenied = d.host.OOMErr, d.host.APIDenied
	if f.Kubelet.Unit == "" && ctx.Err() != nil {
		// A slow systemd must not make us forget what to fence.
		f.Kubelet, f.KubeletErr = d.host.Kubelet, d.host.KubeletErr
	}
	d.host = f
}

// watchHost keeps the host's facts current, and applies reloads.
func (d *daemon) watchHost() {
	// Soon after a start or a change, logind may still be reloading and the
	// kubelet starting, so the pause begins short.
	const soon = time.Second
	for pause := soon; ; {
		select {
		case <-d.life.Done():
			return
		case <-d.Reload:
			d.loadConfig()
			d.applySettings()
			d.Log.Info("config read again", "mode", d.current().mode(), "accepted", d.current().err == nil)
			continue
		case <-d.survey:
			pause = soon
		case <-time.After(pause):
			pause = min(2*pause, surveyEvery)
		}
		if d.activeNode() == nil {
			d.surveyHost(5 * lookWait)
			d.refreshLock(d.life, lookWait)
		}
	}
}

func (d *daemon) refreshLock(ctx context.Context, limit time.Duration) {
	ctx, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	d.Logind.Refresh(ctx)
}

// watchAccess finds missing API permissions before a shutdown needs them.
func (d *daemon) watchAccess() {
	var checked *settings
	var due time.Time
	for sleep(d.life, 5*time.Second) {
		s := d.current()
		if d.API.Err() != nil || s == checked && d.now().Before(due) {
			continue
		}
		ctx, cancel := context.WithTimeout(d.life, 10*time.Second)
		denied, err := d.API.Denied(ctx, s.Node.Evict)
		cancel()
		if checked, due = s, d.now().Add(accessEvery); err == nil {
			d.mu.Lock()
			d.host.APIDenied = denied
			d.mu.Unlock()
		}
	}
}

// watchProblems logs each problem when it comes and when it goes.
func (d *daemon) watchProblems() {
	var known []health.Problem
	engaged := false
	for sleep(d.life, 3*time.Second) {
		if d.activeNode() != nil {
			continue // the fenced kubelet and the released lock are our own doing
		}
		f := d.facts()
		if f.GateEngaged != engaged {
			engaged = f.GateEngaged
			d.pods.TouchAll()
		}
		problems := health.Problems(f)
		for _, p := range problems {
			if !slices.Contains(known, p) {
				level := slog.LevelInfo
				if p.Fault {
					level = slog.LevelWarn
				}
				d.Log.Log(d.life, level, "problem", "code", p.Code, "message", p.Message, "remedy", p.Remedy)
			}
		}
		for _, p := range known {
			if !slices.ContainsFunc(problems, func(q health.Problem) bool { return q.Code == p.Code }) {
				d.Log.Info("problem cleared", "code", p.Code)
			}
		}
		known = problems
	}
}
