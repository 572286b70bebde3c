//go:build e2e

package e2e

import (
	"fmt"
	"strings"
	"time"

	"github.com/lastout/lastout/test/e2e/internal/record"
)

// slack is added to upper bounds, in seconds, for an emulated node on a busy host. Order is never given any.
const slack = 4

// beat is how often, in seconds, a draining probe records that it lives, and so how well a kill can be timed.
const beat = 0.5

// record returns this boot's events of the test's containers, named POD/CONTAINER, its marks and the node's.
func (e env) record() record.Record {
	e.Helper()
	text, err := e.node.Events()
	e.must(err)
	var mine record.Record
	for _, event := range record.Parse(text) {
		var ok bool
		if event.Name, ok = strings.CutPrefix(event.Name, e.ns+"/"); ok || event.Name == "node" {
			mine = append(mine, event)
		}
	}
	return mine
}

func (e env) markScript(kind string) string {
	return fmt.Sprintf(`read -r now _ </proc/uptime; echo "$now %s/test %s" >>/e2e/events`, e.ns, kind)
}

// mark records the present moment on the node's clock, under the name "test".
func (e env) mark(kind string) {
	e.Helper()
	e.sh(e.markScript(kind))
}

// begin marks that the scenario's event comes next.
func (e env) begin() {
	e.Helper()
	e.story.began = time.Now()
	e.mark("begin")
}

func (e env) cueScript(cue string, containers ...string) string {
	var script strings.Builder
	for _, name := range containers {
		fmt.Fprintf(&script, ": >/e2e/state/%s/%s/%s\n", e.ns, name, cue)
	}
	return script.String()
}

// cue tells containers to do something; see internal/vm/files/probe.c.
func (e env) cue(cue string, containers ...string) {
	e.Helper()
	e.sh(e.cueScript(cue, containers...))
}

// await waits until each container has recorded an event of this kind.
func (e env) await(kind string, containers ...string) {
	e.Helper()
	e.awaitWithin(patience, kind, containers...)
}

func (e env) awaitWithin(limit time.Duration, kind string, containers ...string) {
	e.Helper()
	for _, name := range containers {
		e.within(limit, name+" to record "+kind, func() error { return unless(e.count(name, kind) > 0, "it has not") })
	}
}

func (e env) count(name, kind string) int {
	e.Helper()
	return len(e.record().Of(name, kind))
}

// at returns when the container first recorded an event of this kind.
func (e env) at(name, kind string) float64 {
	e.Helper()
	events := e.record().Of(name, kind)
	if len(events) == 0 {
		e.Fatalf("%s never recorded %q", name, kind)
	}
	return events[0].At
}

// end returns a signalled container's exit, or its last sign of life if it was killed.
func (e env) end(name string) float64 {
	e.Helper()
	events := e.record().Of(name, "term", "alive", "exit")
	if len(events) == 0 {
		e.Fatalf("%s never got its stop signal", name)
	}
	return events[len(events)-1].At
}

// began returns when the test asked for the shutdown or the deletion.
func (e env) began() float64 {
	e.Helper()
	return e.at("test", "begin")
}

// released returns when logind let the shutdown go ahead.
func (e env) released() float64 {
	e.Helper()
	return e.at("node", "stopping")
}

func (e env) wantCount(want int, kind string, containers ...string) {
	e.Helper()
	for _, name := range containers {
		if got := e.count(name, kind); got != want {
			e.Errorf("%s recorded %q %d times, want %d", name, kind, got, want)
		}
	}
}

// wantOrder checks that each container was signalled once, and only after the one before it had ended.
func (e env) wantOrder(containers ...string) {
	e.Helper()
	e.wantCount(1, "term", containers...)
	e.wantTurns(containers...)
}

// wantTurns is wantOrder for containers whose signal may come more than once.
func (e env) wantTurns(containers ...string) {
	e.Helper()
	for i, later := range containers[1:] {
		if early := e.end(containers[i]) - e.at(later, "term"); early > 0 {
			e.Errorf("%s was signalled %.2f s before %s ended", later, early, containers[i])
		}
	}
}

// wantDrained checks the order, and that every container finished by itself.
func (e env) wantDrained(containers ...string) {
	e.Helper()
	e.wantOrder(containers...)
	e.wantCount(1, "exit", containers...)
}

// wantUntouched checks that the containers started once, were never signalled, and still answer.
func (e env) wantUntouched(containers ...string) {
	e.Helper()
	e.wantCount(0, "term", containers...)
	e.wantCount(0, "exit", containers...)
	if e.Failed() {
		return
	}
	before := e.record()
	e.cue("ping", containers...)
	for _, name := range containers {
		e.eventually(name+" to answer", func() error {
			return unless(e.count(name, "pong") > len(before.Of(name, "pong")), "it has not")
		})
	}
	e.wantCount(1, "start", containers...)
}

// wantHookFirst checks that the container's hook ran once, and to its end before the stop signal.
func (e env) wantHookFirst(name string) {
	e.Helper()
	e.wantCount(1, "hook", name)
	e.wantAtLeast(name+": hook's end to signal", e.at(name, "term")-e.at(name, "hookdone"), 0)
}

// wantBothHooks checks that the command of sameHooks ran to its end twice: before the event, and then before the signal.
func (e env) wantBothHooks(name string) {
	e.Helper()
	e.wantCount(2, "hook", name)
	runs := e.record().Of(name, "hookdone")
	if len(runs) != 2 {
		e.Fatalf("%s finished %d hooks, want 2", name, len(runs))
	}
	e.wantAtLeast(name+": postStart's end to the request", e.began()-runs[0].At, 0)
	e.wantAtLeast(name+": request to preStop's end", runs[1].At-e.began(), 0)
	e.wantAtLeast(name+": preStop's end to signal", e.at(name, "term")-runs[1].At, 0)
}

// awaitDrain waits until each container has been draining for this many seconds.
func (e env) awaitDrain(seconds float64, containers ...string) {
	e.Helper()
	for _, name := range containers {
		e.eventually(name+" to drain", func() error {
			drained := float64(e.count(name, "alive")) * beat
			return unless(drained >= seconds, "it has for %.1f s of %.1f s", drained, seconds)
		})
	}
}

// wantKilledAt checks that the container was killed this many seconds into its termination. Each bound is measured
// from the side that a slow node cannot break.
func (e env) wantKilledAt(name string, seconds float64) {
	e.Helper()
	e.wantCount(0, "exit", name)
	e.wantAtLeast(name+": request to kill", e.end(name)-e.began(), seconds-1-beat) // CRI timeouts are whole seconds
	e.wantAtMost(name+": signal to kill", e.end(name)-e.at(name, "term"), seconds+slack)
}

func (e env) wantAtLeast(what string, got, least float64) {
	e.Helper()
	if got < least {
		e.Errorf("%s: %.2f s, want at least %.2f s", what, got, least)
	}
}

func (e env) wantAtMost(what string, got, most float64) {
	e.Helper()
	if got > most {
		e.Errorf("%s: %.2f s, want at most %.2f s", what, got, most)
	}
}

func containersOf(pods ...*pod) []string {
	var names []string
	for _, p := range pods {
		names = append(names, p.lasting...)
	}
	return names
}
