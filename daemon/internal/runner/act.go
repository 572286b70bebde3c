package runner

import (
	"context"
	"errors"
	"time"

	"github.com/lastout/lastout/cri"
	"github.com/lastout/lastout/shutdown"
)

const (
	// deliveredAfter is how long a stop call has to last before its signal counts
	// as sent. A restarted runtime forgets that it has sent one, so repeating a
	// call that failed later would signal the container twice.
	deliveredAfter = 2 * time.Second
	retryPause     = 250 * time.Millisecond
	// never is the timeout of a stop that must not end in SIGKILL.
	never = 365 * 24 * time.Hour
)

// task returns the work of an action. It needs r.mu, and the work does not.
func (s *stop) task(a shutdown.Action, now time.Time) func() {
	switch a.Verb {
	case shutdown.RunHook:
		sandbox := s.t.Plan.SandboxID
		return func() { s.hookEnded(a.Container, s.r.Runtime.RunHook(s.ctx, sandbox, a.ID, *a.Hook)) }
	case shutdown.Restart:
		t := s.t.Shifted(0)
		return func() { s.revive(t, a) }
	}
	return s.stopTask(a.ID, a.Verb == shutdown.Kill, now)
}

// stopTask signals or kills an instance. It needs r.mu, and the work does not.
func (s *stop) stopTask(id string, kill bool, now time.Time) func() {
	// Deadlines are enforced by a kill of our own. The call's timeout is only a
	// backstop, late enough never to come first.
	backstop := s.t.Deadline.Add(shutdown.Floor)
	if s.t.Gentle {
		backstop = now.Add(never)
	}
	return func() {
		for {
			sent, timeout := s.r.Now(), time.Duration(0)
			if !kill {
				timeout = max(shutdown.Floor, backstop.Sub(sent))
			}
			err := s.r.Runtime.Stop(s.ctx, id, timeout)
			if err == nil {
				s.exited(id)
				return
			}
			if !kill && s.r.Now().Sub(sent) > deliveredAfter {
				return
			}
			s.r.mu.Lock()
			s.resent(id, s.r.Now().Add(retryPause))
			s.r.mu.Unlock()
			s.r.Log.Debug("stop call failed; trying again", "id", id, "error", err)
			select {
			case <-time.After(retryPause):
			case <-s.ctx.Done():
				return
			}
		}
	}
}

// resent notes that an instance's signal or kill is being sent again. It needs r.mu.
func (s *stop) resent(id string, now time.Time) {
	if s.t.Resent == nil {
		s.t.Resent = map[string]time.Time{}
	}
	s.t.Resent[id] = now
}

func (s *stop) awaitExit(id string) {
	if s.r.Runtime.WaitExit(s.ctx, id) == nil {
		s.exited(id)
	}
}

func (s *stop) exited(id string) {
	s.r.Exited(id)
	s.change(func(t *shutdown.Termination, now time.Time) { t.Exit(now, id) })
}

func (s *stop) hookEnded(container string, err error) {
	s.change(func(t *shutdown.Termination, now time.Time) {
		switch {
		case err == nil:
			t.Record(now, shutdown.HookDone, container, "")
		case cri.Lost(err):
			t.Record(now, shutdown.HookLost, container, "its call was cut off")
		default:
			t.Record(now, shutdown.HookFailed, container, err.Error())
		}
	})
}

func (s *stop) revive(t *shutdown.Termination, a shutdown.Action) {
	sum := t.Summarize()
	ctx, cancel := context.WithTimeout(s.ctx, sum.AppsDeadline.Sub(s.r.Now()))
	defer cancel()
	var id string
	// The runtime has to know that the old instance is gone, or its ports and
	// files may still be taken.
	code, err := s.r.Runtime.ExitCode(ctx, a.ID)
	for _, result := range sum.Results {
		switch {
		case err != nil || result.Name != a.Container:
		case code == 0 && result.PreStop != nil && result.PreStop.Kind != shutdown.HookSleep && !result.Deferred:
			err = errors.New("it exited cleanly after its own preStop hook")
		default:
			id, err = s.r.Revive(ctx, s.uid, a.Container, result.Restarts)
		}
	}
	s.change(func(t *shutdown.Termination, now time.Time) {
		if err != nil {
			t.Record(now, shutdown.RestartFailed, a.Container, err.Error())
			return
		}
		t.SetExitCode(a.Container, code)
		t.Replace(now, a.Container, id, "")
	})
}
