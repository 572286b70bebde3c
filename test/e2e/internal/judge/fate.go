package judge

import (
	"fmt"
	"slices"

	"github.com/lastout/lastout/test/e2e/internal/record"
)

// precision is how much earlier than its deadline, in seconds, a killed container may seem to have ended: CRI counts
// whole seconds, and a probe records that it lives twice a second.
const precision = 1.5

// fate is what became of the instance of a container that ran when the event began. Events that it lacks are nil.
type fate struct {
	started, saved, returned           bool
	hook, hookEnd, signal, exit, crash *record.Event

	asked float64 // when the scenario asked for the stop
	last  float64 // the last sign of life
}

func first(events record.Record, kinds ...string) *record.Event {
	if i := slices.IndexFunc(events, func(e record.Event) bool { return slices.Contains(kinds, e.Kind) }); i >= 0 {
		return &events[i]
	}
	return nil
}

func (c container) fateIn(run Run) fate {
	marks, starts := run.Record.Of("test"), run.Record.Of(c.id(), "start")
	f := fate{started: len(starts) > 0, returned: len(run.AfterBoot.Of(c.id(), "start")) > 0}
	if !f.started {
		return f
	}
	if len(marks) > 0 {
		f.asked = marks[0].At
	}
	attempt := starts[0].Attempt
	for _, start := range starts {
		if start.At <= f.asked {
			attempt = start.Attempt
		}
	}
	instance := fmt.Sprintf("%s#%d", c.id(), attempt)
	events := run.Record.Of(instance)
	f.saved, f.last = slices.Contains(run.Saved, instance), events[len(events)-1].At
	f.signal, f.exit, f.crash = first(events, "term"), first(events, "exit"), first(events, "crash")
	// A hook from before the event was a postStart.
	since := slices.DeleteFunc(slices.Clone(events), func(e record.Event) bool { return e.At < f.asked })
	f.hook, f.hookEnd = first(since, "hook"), first(since, "hookdone")
	if began := f.stopBegan(); began != nil {
		for _, mark := range marks {
			if mark.At <= began.At {
				f.asked = mark.At
			}
		}
	}
	return f
}

func (f fate) ended() bool { return f.exit != nil || f.crash != nil }

func (f fate) stopBegan() *record.Event {
	if f.hook != nil {
		return f.hook
	}
	return f.signal
}

// took is the time that the container used of its grace.
func (f fate) took() float64 {
	if began := f.stopBegan(); began != nil {
		return f.last - began.At
	}
	return 0
}

// lasted says whether the container lived this many seconds into its pod's stop. It counts from the request, which a
// slow node cannot make later.
func (f fate) lasted(seconds float64) bool { return f.last-f.asked >= seconds-precision }

// work is what a Job's containers did, over all their attempts.
type work struct {
	interrupted bool // an app was signalled
	failed      bool // a container failed by itself, with no signal
}

func (p Pod) workIn(run Run) work {
	var w work
	for _, c := range p.containers() {
		signalled := map[int]bool{}
		for _, e := range slices.Concat(run.Record, run.AfterBoot).Of(c.id()) {
			switch {
			case e.Kind == "term":
				signalled[e.Attempt] = true
				w.interrupted = w.interrupted || !c.sidecar()
			case e.Kind == "crash", e.Kind == "exit" && e.Code != 0 && !signalled[e.Attempt]:
				w.failed = true
			}
		}
	}
	return w
}
