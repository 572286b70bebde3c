package sim

import (
	"slices"
	"testing"
	"time"
)

// A known difference that no longer shows has been fixed. Delete its entry then,
// and keep its example as a regression test.
func TestEachKnownDifferenceStillShows(t *testing.T) {
	quick, proxy := drains("app", s), drains("proxy", s)
	slowStart := quick
	slowStart.PostStartTakes = 3 * s
	failingSidecar := onePod(jobDone, staysOn, nil, quick, drains("logs", s), proxy)
	failingSidecar.pods[0].at, failingSidecar.pods[0].sidecarFails = s, true
	interruptedJob := onePod(jobDone, fenced, []fault{{kind: apiDown, lasts: 20 * s}}, quick)
	interruptedJob.pods[0].at = 5 * s
	var restarts []fault
	for _, at := range []time.Duration{s, 2 * s, 3 * s} {
		restarts = append(restarts, fault{kind: crash, at: at, lasts: 100 * ms})
	}
	stall := []fault{{kind: runtimeHang, at: 2 * s, lasts: 14 * s}}

	examples := map[string]scenario{
		"default reserve cuts an app":           onePod(deletion, staysOn, nil, drains("app", 9*s), proxy),
		"deferred hook is cut":                  onePod(deletion, staysOn, nil, drains("app", 7*s), proxy.exec(6*s).defers()),
		"default reserve cuts a sidecar's hook": onePod(deletion, staysOn, nil, quick, drains("logs", 0).exec(8*s), proxy),
		"held sidecar loses its time":           onePod(deletion, staysOn, nil, drains("app", 6*s), drains("proxy", 6*s)),
		"runtime outage eats the grace":         onePod(nothing, fenced, []fault{{kind: runtimeErrors, at: s / 2, lasts: 6 * s}}, drains("app", 7*s)),
		"SIGKILL overtakes the signal":          onePod(nothing, fenced, stall, drains("app", 2*s), proxy),
		"app behind a shell":                    onePod(nothing, fenced, nil, quick.behindShell()),
		"sidecar's own failure is excused":      failingSidecar,
		"daemon restart cuts a start":           onePod(arrival, staysOn, []fault{{kind: crash, at: s, lasts: s}}, slowStart),
		"cordon outlives the boot":              onePod(nothing, evicting, []fault{{kind: fullStateDir, lasts: 2 * s}}, drains("app", 5*s)),
		"hook eats the grace at power-off":      onePod(nothing, fenced, nil, drains("app", 7*s).sleeps(5*s)),
		"daemon restart eats the grace":         onePod(nothing, fenced, []fault{{kind: crashInAction, lasts: 5 * s, n: 1}}, drains("app", 7*s)),
		"hook is given up":                      onePod(deletion, staysOn, restarts, quick.exec(2*s)),
		"kubelet restart eats the grace":        onePod(deletion, staysOn, []fault{{kind: kubeletRestart, at: 5 * s, lasts: 6 * s}}, quick.exec(7*s), proxy),
		"interrupted app is removed":            interruptedJob,
	}
	for _, known := range knownDifferences {
		t.Run(known.name, func(t *testing.T) {
			sc, ok := examples[known.name]
			if !ok {
				t.Fatal("it has no example")
			}
			tr := simulate(t, sc)
			if !slices.ContainsFunc(tr.findings, func(f finding) bool { return f.excuse == known.name }) {
				t.Errorf("the judge finds %v\n%v", tr.findings, tr)
			}
		})
	}
}
