// Package runner carries out terminations. Each runs in a goroutine of its own,
// which asks package shutdown what to do, saves, and then acts.
package runner

import (
	"context"
	"log/slog"
	"slices"
	"sync"
	"time"

	"github.com/lastout/lastout/cri"
	"github.com/lastout/lastout/daemon/internal/store"
	"github.com/lastout/lastout/shutdown"
)

const stopPrefix = "stop-"

// Options are a Runner's connections to the rest of the daemon. The functions are
// called with no lock held.
type Options struct {
	Runtime *cri.Client
	Store   *store.Dir
	Log     *slog.Logger
	// Now reads a clock that never steps, and that a restarted daemon shares.
	Now func() time.Time
	// Revive starts a new instance of a sidecar, for the nth time in this termination.
	Revive func(ctx context.Context, uid, container string, nth int) (id string, err error)
	// Exited is told of each instance's end.
	Exited func(id string)
	// Progressed is told whenever a termination has new events.
	Progressed func()
	// Finished is given each termination when it is over, guesses too.
	Finished func(*shutdown.Termination)
}

// Runner runs at most one termination for each pod. It is safe for concurrent use.
type Runner struct {
	Options
	// life ends when the daemon stops. The terminations then freeze as they are
	// saved, with no call released, for the next daemon to resume.
	life context.Context
	wg   sync.WaitGroup

	mu    sync.Mutex // guards stops and all that they hold; never held during I/O
	stops map[string]*stop

	saving sync.RWMutex // orders a finished termination's removal and its successor's saves
}

// New returns a Runner that works until life ends.
func New(life context.Context, opts Options) *Runner {
	return &Runner{Options: opts, life: life, stops: map[string]*stop{}}
}

// Wait returns when life has ended and every goroutine has gone.
func (r *Runner) Wait() {
	<-r.life.Done()
	r.mu.Lock()
	clear(r.stops) // after this lock, Edit starts nothing
	r.mu.Unlock()
	r.wg.Wait()
}

// Resume continues the terminations that an earlier daemon saved. With act
// clear, it only watches them.
func (r *Runner) Resume(act bool) {
	for _, name := range r.Store.Names(stopPrefix) {
		t, _, err := store.Load[shutdown.Termination](r.Store, name)
		if err != nil || name != stopPrefix+t.Plan.UID || !t.Valid() {
			r.Log.Warn("cannot resume a termination", "record", name, "error", err)
			r.Store.Remove(name)
			continue
		}
		r.mu.Lock()
		s := r.newStop(&t)
		s.logged = len(t.Events)
		t.Interrupt(r.Now(), "the daemon restarted", true)
		if !act {
			t.Driver = shutdown.Observer
		}
		// The last daemon may have died between recording an action and taking it.
		for _, live := range t.Live() {
			if live.Signalled && t.Driver != shutdown.Observer {
				s.again = append(s.again, live)
			}
		}
		r.mu.Unlock()
	}
}

// Edit lets edit change a pod's termination, which is nil if it has none. edit
// returns the one to run: the same, a new one in its place, or nil to start none.
// It runs under the Runner's lock, so it must not block. The channel closes when
// the termination is over, and is closed already if there is none.
func (r *Runner) Edit(uid string, edit func(t *shutdown.Termination, now time.Time) *shutdown.Termination) <-chan struct{} {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.done(r.edit(uid, edit))
}

func (r *Runner) edit(uid string, edit func(*shutdown.Termination, time.Time) *shutdown.Termination) *stop {
	if r.life.Err() != nil {
		return nil
	}
	s := r.stops[uid]
	if s == nil {
		if t := edit(nil, r.Now()); t != nil {
			return r.newStop(t)
		}
		return nil
	}
	if t := edit(s.t, r.Now()); t != nil && t != s.t {
		s.t, s.logged = t, 0
		clear(s.watched)
	}
	s.poke()
	return s
}

// EditAll lets edit change every running termination, as in [Runner.Edit].
func (r *Runner) EditAll(edit func(t *shutdown.Termination, now time.Time)) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, s := range r.stops {
		edit(s.t, r.Now())
		s.poke()
	}
}

// Done returns a channel as [Runner.Edit] does.
func (r *Runner) Done(uid string) <-chan struct{} {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.done(r.stops[uid])
}

func (r *Runner) done(s *stop) <-chan struct{} {
	if s != nil {
		return s.done
	}
	done := make(chan struct{})
	if r.life.Err() == nil {
		close(done)
	}
	return done
}

// Member finds an instance among the running terminations, and returns its pod's UID.
func (r *Runner) Member(id string) (string, shutdown.Member, bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for uid, s := range r.stops {
		if name, ok := s.t.Container(id); ok {
			m, _ := s.t.Plan.Member(name)
			return uid, m, true
		}
	}
	return "", shutdown.Member{}, false
}

// Sandbox finds a sandbox among the running terminations, and returns its pod's UID.
func (r *Runner) Sandbox(id string) (string, bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for uid, s := range r.stops {
		if id != "" && s.t.Plan.SandboxID == id {
			return uid, true
		}
	}
	return "", false
}

// Running returns copies of the running terminations, guesses left out, oldest first.
func (r *Runner) Running() []*shutdown.Termination {
	r.mu.Lock()
	defer r.mu.Unlock()
	var all []*shutdown.Termination
	for _, s := range r.stops {
		if !s.t.Guess {
			all = append(all, s.t.Shifted(0))
		}
	}
	slices.SortFunc(all, func(a, b *shutdown.Termination) int { return a.Start.Compare(b.Start) })
	return all
}

// Count returns how many pods are terminating and how many calls are held.
func (r *Runner) Count() (pods, held int) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, s := range r.stops {
		if !s.t.Guess {
			pods++
		}
		for _, c := range s.calls {
			if !c.released {
				held++
			}
		}
	}
	return pods, held
}
