package runner

import (
	"context"
	"time"

	"github.com/lastout/lastout/daemon/internal/store"
	"github.com/lastout/lastout/shutdown"
)

// codeWait is how long a finished Job's report waits for the true exit codes.
const codeWait = 5 * time.Second

// stop is one running termination.
type stop struct {
	r    *Runner
	uid  string
	ctx  context.Context // ends with the termination
	kick chan struct{}
	done chan struct{}

	// The rest is guarded by r.mu.
	t       *shutdown.Termination
	calls   []*Ticket
	watched map[string]bool // instances whose exit is being waited for
	again   []shutdown.Live // signals and kills to send once more
	logged  int             // events already in the log
}

// newStop needs r.mu.
func (r *Runner) newStop(t *shutdown.Termination) *stop {
	ctx, cancel := context.WithCancel(r.life)
	s := &stop{
		r: r, uid: t.Plan.UID, ctx: ctx, t: t, watched: map[string]bool{},
		kick: make(chan struct{}, 1), done: make(chan struct{}),
	}
	r.stops[s.uid] = s
	r.wg.Go(func() {
		defer cancel()
		s.run()
	})
	return s
}

func (s *stop) poke() {
	select {
	case s.kick <- struct{}{}:
	default:
	}
}

// change edits the termination from another goroutine.
func (s *stop) change(edit func(t *shutdown.Termination, now time.Time)) {
	s.r.mu.Lock()
	defer s.r.mu.Unlock()
	edit(s.t, s.r.Now())
	s.poke()
}

// round is what one look at a termination has decided.
type round struct {
	t     *shutdown.Termination // a copy
	fresh []shutdown.Event
	tasks []func() // each blocks, and gets a goroutine
	tell  []func() // none blocks
	wake  time.Time
	over  bool
}

func (s *stop) run() {
	r := s.r
	timer := time.NewTimer(0)
	defer timer.Stop()
	for s.ctx.Err() == nil {
		round := s.decide()
		s.save(round)
		for _, task := range round.tasks {
			r.wg.Go(task)
		}
		for _, tell := range round.tell {
			tell()
		}
		// Last, since a full pipe to the journal must not delay a signal.
		logEvents(r.Log, round.t, round.fresh)
		if round.over {
			s.finish(round.t)
			return
		}
		if len(round.fresh) > 0 {
			r.Progressed()
		}
		timer.Reset(round.wake.Sub(r.Now()))
		select {
		case <-s.kick:
		case <-timer.C:
		case <-s.ctx.Done():
		}
	}
}

func (s *stop) decide() round {
	s.r.mu.Lock()
	defer s.r.mu.Unlock()
	var round round
	t, now := s.t, s.r.Now()
	for _, live := range s.again {
		s.resent(live.ID, now)
		round.tasks = append(round.tasks, s.stopTask(live.ID, live.Killed, now))
	}
	s.again = nil
	for {
		var actions []shutdown.Action
		if actions, round.wake = t.Next(now); len(actions) == 0 {
			break
		}
		for _, a := range actions {
			t.Did(now, a)
			if c := s.waitingFor(a); c != nil {
				round.tell = append(round.tell, c.release(true, now))
			} else {
				round.tasks = append(round.tasks, s.task(a, now))
			}
		}
	}
	round.over = t.Done(now)
	round.tell = append(round.tell, s.review(now, round.wake, round.over)...)
	for _, live := range t.Live() {
		if !s.watched[live.ID] && !round.over {
			s.watched[live.ID] = true
			round.tasks = append(round.tasks, func() { s.awaitExit(live.ID) })
		}
	}
	if round.over {
		delete(s.r.stops, s.uid)
	}
	round.t = t.Shifted(0)
	round.fresh, s.logged = round.t.Events[s.logged:], len(t.Events)
	return round
}

// save records the round before anything is done. If it fails we act all the
// same, and the store reports the problem.
func (s *stop) save(round round) {
	r := s.r
	if !round.over {
		r.saving.RLock()
		defer r.saving.RUnlock()
		store.Save(r.Store, stopPrefix+s.uid, round.t)
		return
	}
	r.saving.Lock()
	defer r.saving.Unlock()
	r.mu.Lock()
	_, succeeded := r.stops[s.uid]
	r.mu.Unlock()
	if !succeeded {
		r.Store.Remove(stopPrefix + s.uid)
	}
}

func (s *stop) finish(t *shutdown.Termination) {
	if t.Trigger == shutdown.TriggerJob {
		// The gate hides these codes from the kubelet, so the report has to show them.
		ctx, cancel := context.WithTimeout(s.ctx, codeWait)
		for _, result := range t.Summarize().Results {
			if result.Exited.IsZero() {
				continue
			}
			if code, err := s.r.Runtime.ExitCode(ctx, result.ID); err == nil {
				t.SetExitCode(result.Name, code)
			}
		}
		cancel()
	}
	s.r.Finished(t)
	close(s.done)
}
