package daemon

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/lastout/lastout/shutdown"
)

// recipes are the kubelet's create requests, from which a crashed sidecar is made
// again. They hold secrets, and so never leave memory.
type recipes struct {
	mu    sync.Mutex
	byPod map[string]map[string]recipe // by pod UID and container name; guarded by mu
}

type recipe struct {
	id      string
	request []byte
}

func (r *recipes) put(uid, container string, rec recipe) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.byPod == nil {
		r.byPod = map[string]map[string]recipe{}
	}
	if r.byPod[uid] == nil {
		r.byPod[uid] = map[string]recipe{}
	}
	r.byPod[uid][container] = rec
}

func (r *recipes) get(uid, container string) (recipe, bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	rec, ok := r.byPod[uid][container]
	return rec, ok
}

// keep drops the recipes of containers that have turned out not to be sidecars.
func (r *recipes) keep(plan shutdown.Plan) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for name := range r.byPod[plan.UID] {
		if m, _ := plan.Member(name); m.Role != shutdown.Sidecar && !plan.Blind {
			delete(r.byPod[plan.UID], name)
		}
	}
}

func (r *recipes) forget(uid string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	delete(r.byPod, uid)
}

// check returns the running sidecars that can be revived, and counts the others.
func (r *recipes) check(plan shutdown.Plan) (revivable []string, lost int) {
	for _, m := range plan.Members {
		if m.Role != shutdown.Sidecar || m.ID == "" {
			continue
		}
		if rec, _ := r.get(plan.UID, m.Name); rec.id == m.ID {
			revivable = append(revivable, m.Name)
		} else {
			lost++
		}
	}
	return revivable, lost
}

// begin starts a termination that lastout drives.
func (d *daemon) begin(plan shutdown.Plan, trigger shutdown.Trigger, now time.Time) *shutdown.Termination {
	return d.withRevival(shutdown.Begin(plan, trigger, shutdown.Lastout, now))
}

func (d *daemon) withRevival(t *shutdown.Termination) *shutdown.Termination {
	if d.current().Revive.Enabled && t.Plan.Ignored == "" {
		t.Revivable, _ = d.recipes.check(t.Plan)
	}
	return t
}

func (d *daemon) revive(ctx context.Context, uid, container string, nth int) (string, error) {
	rec, ok := d.recipes.get(uid, container)
	if !ok {
		return "", errors.New("its create request is no longer known")
	}
	id, err := d.runtime.Recreate(ctx, rec.request, uint32(nth))
	if err == nil {
		d.runtime.Poke()
		d.podEvent(uid, true, "SidecarRestarted", "Sidecar %s stopped while its app was draining, so lastout started it again", container)
	}
	return id, err
}
