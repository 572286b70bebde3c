package oom

import (
	"cmp"
	"context"
	"log/slog"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"github.com/lastout/lastout/internal/cgroup"
	"github.com/lastout/lastout/shutdown"
)

const (
	// sweepInterval bounds how long a process that the runtime adds to a
	// container, such as an exec probe, keeps the score of its creation.
	sweepInterval = 5 * time.Second
	// recheckEvery is the number of sweeps after which processes already seen
	// are read again: a pid may have gone to a new one between two sweeps.
	recheckEvery = 12
)

// Options configure a [Keeper].
type Options struct {
	// ProcRoot and CgroupRoot are the host's /proc and /sys/fs/cgroup.
	ProcRoot, CgroupRoot string
	Log                  *slog.Logger
	// OnRewrite and OnFailure, if set, are called from [Keeper.Run], at most
	// once per container and pass.
	OnRewrite func(processes int)
	OnFailure func()
}

// Keeper writes scores through /proc, for containers that were not created with
// them, and takes the protection from a sidecar while that is not small.
type Keeper struct {
	opts    Options
	cgroups string
	wake    chan struct{}

	mu      sync.Mutex
	pending map[string][]goal // by pod UID, not yet taken up by Run; guarded by mu
}

// goal is the score that one running container was created with, and the one that it should have.
type goal struct {
	pod, container string
	cgroup         string
	before, after  int
	// asked is the kubelet's score, which it has again while it holds more than small bytes.
	asked int
	small int64
}

// NewKeeper returns a keeper, which writes nothing until it is run.
func NewKeeper(o Options) *Keeper {
	if o.Log == nil {
		o.Log = slog.New(slog.DiscardHandler)
	}
	return &Keeper{opts: o, cgroups: cgroup.Hierarchy(o.CgroupRoot), wake: make(chan struct{}, 1), pending: map[string][]goal{}}
}

// Set replaces what is kept for a pod. With no scores the pod is left as it is
// from now on. Set never blocks.
func (k *Keeper) Set(pod shutdown.Pod, scores []Score) {
	var goals []goal
	for _, s := range scores {
		c, _ := pod.Container(s.Container)
		if s.Known && c.State == shutdown.Running && !c.Opaque && filepath.IsLocal(c.Cgroup) {
			created := *cmp.Or(c.Score, &s.Before)
			goals = append(goals, goal{
				pod: pod.Key(), container: c.Name, cgroup: c.Cgroup, before: created, after: s.After,
				asked: s.Before, small: smallUpTo(c.MemoryRequest),
			})
		}
	}
	k.mu.Lock()
	k.pending[pod.UID] = goals
	k.mu.Unlock()
	select {
	case k.wake <- struct{}{}:
	default:
	}
}

// Forget drops a pod.
func (k *Keeper) Forget(uid string) { k.Set(shutdown.Pod{UID: uid}, nil) }

// Run writes new and changed scores at once and sweeps for later processes,
// until ctx ends.
func (k *Keeper) Run(ctx context.Context) {
	targets := map[string][]*target{}
	tick := time.NewTicker(sweepInterval)
	defer tick.Stop()
	for sweeps := 0; ; {
		select {
		case <-ctx.Done():
			return
		case <-k.wake:
			k.takePending(targets)
		case <-tick.C:
			k.takePending(targets)
			sweeps++
			for _, pod := range targets {
				for _, t := range pod {
					if sweeps%recheckEvery == 0 {
						clear(t.seen)
					}
					k.keep(t)
				}
			}
		}
	}
}

func (k *Keeper) takePending(targets map[string][]*target) {
	k.mu.Lock()
	pending := k.pending
	k.pending = map[string][]goal{}
	k.mu.Unlock()
	for uid, goals := range pending {
		old := targets[uid]
		delete(targets, uid)
		for _, g := range goals {
			var t *target
			if i := slices.IndexFunc(old, func(t *target) bool { return t.cgroup == g.cgroup }); i >= 0 {
				t = old[i]
			} else if g.before == g.after && g.after == g.asked {
				continue
			}
			if t == nil || t.goal != g {
				t = newTarget(g, t)
				k.keep(t)
			}
			targets[uid] = append(targets[uid], t)
		}
	}
}

// keep makes one pass over a container and reports on it. Only the first rewrite
// and the first failure are logged, since probes bring new processes for ever.
func (k *Keeper) keep(t *target) {
	changed, sizeErr := t.weigh(k.cgroups)
	switch {
	case changed && t.outgrown:
		k.opts.Log.Warn("a sidecar has outgrown its protection, and gets the kubelet's OOM score back", "pod", t.pod, "container", t.container, "score", t.asked, "limitMiB", t.small>>20)
	case changed:
		k.opts.Log.Info("a sidecar has shrunk, and is protected again", "pod", t.pod, "container", t.container, "score", t.after)
	case t.settled && sizeErr == nil:
		return
	}
	written, err := t.pass(k.opts.ProcRoot, k.cgroups)
	// Later processes start with the score of the container's creation.
	t.settled = err == nil && t.before == t.wanted() && len(t.estimates) == 0
	err = cmp.Or(err, sizeErr)
	if written > 0 {
		if !t.loggedWrite {
			t.loggedWrite = true
			k.opts.Log.Info("set a sidecar's OOM score", "pod", t.pod, "container", t.container, "from", t.before, "to", t.wanted(), "processes", written)
		}
		if k.opts.OnRewrite != nil {
			k.opts.OnRewrite(written)
		}
	}
	if err != nil {
		if !t.loggedFailure {
			t.loggedFailure = true
			k.opts.Log.Warn("cannot set a sidecar's OOM score", "pod", t.pod, "container", t.container, "error", err)
		}
		if k.opts.OnFailure != nil {
			k.opts.OnFailure()
		}
	}
}
