package sim

import (
	"slices"
	"testing"
	"time"

	fake "github.com/lastout/lastout/test/fakeruntime"
	"github.com/lastout/lastout/test/internal/kit"
)

// A known difference that no longer shows has been fixed. Delete its entry then,
// and keep its example as a regression test.
func TestEachKnownDifferenceStillShows(t *testing.T) {
	app, proxy := drains("app", s), drains("proxy", s)
	unseen := onePod(eviction, fenced, nil, drains("app", s).behindShell()).behind(15 * s)
	unseen.gate, unseen.flavor = false, fake.CRIO
	down := onePod(deletion, direct, []fault{{kind: crash, at: s, lasts: 5 * s}}, stubborn("app").exec(2*s))
	down.powerAt = 4 * s
	killed := onePod(deletion, fenced, []fault{{kind: crash, at: 2 * s, lasts: 9 * s}}, drains("app", s).behindShell())
	killed.flavor, killed.powerAt = fake.CRIO, 3*s
	examples := map[string]scenario{
		"crash in postStart before an httpGet hook":  slowStart(crash).with(func(_ *scenario, p *pod) { p.tiers[0][0] = p.tiers[0][0].gets() }),
		"crash puts a hook off until it is too late": down,
		"a daemon's absence meets a kill":            killed,
		"CRI-O's kill is out of sight":               unseen,

		"a fault spares an overrun": onePod(deletion, staysOn, []fault{{kind: kubeletRestart, at: 9 * s, lasts: 6 * s}}, drains("app", 12*s), proxy),
		"a fault spares a failed start": slowStart(runtimeRestart).
			with(func(sc *scenario, _ *pod) { sc.flavor, sc.faults[0].lasts = fake.CRIO, 9*s }),
		"the kubelet's kill beats a held power-off": onePod(deletion, fenced, []fault{{kind: apiHung, at: s, lasts: 20 * s}}, drains("app", 15*s)).
			with(func(sc *scenario, _ *pod) { sc.powerAt, sc.nodeGrace = 9900*ms, 5*s }),
		"the kubelet's kill beats the freeze": onePod(deletion, sharedUnit, []fault{{kind: apiHung, at: 3 * s, lasts: 20 * s}}, drains("app", 15*s)).
			with(func(sc *scenario, _ *pod) { sc.gate, sc.powerAt = false, 9900*ms }),
		"a connection is out of sight": onePod(deletion, staysOn, nil, app.awaitsClients(), proxy.clientOf("app")).
			with(func(_ *scenario, p *pod) { p.opaque = true }),
		"a shutdown is cancelled": onePod(deletion, fenced, []fault{{kind: cancelled, at: 2 * s}}, drains("app", 15*s)).behind(3 * s).
			with(func(sc *scenario, p *pod) { sc.gate, p.at = false, 10*s }),
		"the runtime's kill outlasts a power-off's start": onePod(jobDone, fenced, nil, app, drains("proxy", 40*s)).
			with(func(sc *scenario, p *pod) { sc.flavor, sc.powerAt, sc.settle, p.opaque = fake.CRIO, 5*s, 0, true }),
		"a hook's short wait meets an outage": onePod(liveness, staysOn, []fault{{kind: runtimeErrors, at: 100 * ms, lasts: 600 * ms}}, app, proxy.exec(50*ms)).
			with(func(_ *scenario, p *pod) { p.victims = p.tiers[1] }),
		"a hook's end goes unseen": onePod(deletion, staysOn, []fault{{kind: crash, at: s, lasts: 3 * s}}, app.exec(2*s)).
			with(func(sc *scenario, _ *pod) { sc.flavor = fake.CRIO }),
		"a daemon's absence puts a start off": onePod(arrival, direct, []fault{{kind: crash, lasts: 5 * s}}, app).
			with(func(sc *scenario, p *pod) { p.at, sc.powerAt = s, 3*s }),
		"an eviction looks like a restart": onePod(eviction, staysOn, []fault{{kind: crashInAction, lasts: s, n: 1}}, drains("app", 8*s), proxy.sleeps(2*s)),
		"a pod's spec is unknown": onePod(arrival, fenced, []fault{{kind: apiDown, lasts: 20 * s}}, drains("app", 3*s), proxy.asNative()).
			with(func(sc *scenario, p *pod) { p.at, sc.powerAt = s, 5*s }),
		"a daemon's absence lengthens an outage": onePod(nothing, staysOn,
			[]fault{{kind: crash, at: s, lasts: 8 * s}, {kind: runtimeHang, at: 8 * s, lasts: 24 * s}}, app),

		"a crash hides a stop until the power-off": onePod(eviction, fenced, []fault{{kind: crash, lasts: 4 * s}}, app.exec(s/2)).
			with(func(sc *scenario, p *pod) { p.at, p.stateful, sc.powerAt = s, true, 3*s }),
		"a crash costs time that a second deletion keeps": onePod(deletion, staysOn, []fault{{kind: crash, lasts: 4 * s}}, drains("app", 5*s)).
			with(func(sc *scenario, p *pod) { sc.kubelet, p.at, p.givenAfter, p.given = kit.V138, s, 3500*ms, 3*s }),
		"a daemon starts while the runtime is away": onePod(deletion, staysOn,
			[]fault{{kind: crash, at: 3 * s, lasts: 2 * s}, {kind: runtimeHang, at: 4 * s, lasts: 20 * s}}, app.awaitsClients(), proxy.clientOf("app")),
		"a full disk forgets cut work": onePod(jobDone, fenced, []fault{{kind: fullStateDir, lasts: 20 * s}}, app).
			with(func(_ *scenario, p *pod) { p.at, p.bare = 20*s, true }),
		"a second deletion restarts a hook": onePod(deletion, staysOn, nil, app.exec(4200*ms).forks()).
			with(func(sc *scenario, p *pod) { sc.kubelet, p.givenAfter, p.given = kit.V138, s/2, 4*s }),
		"an early SIGTERM misses a trap": onePod(deletion, fenced, nil, stubborn("app"), proxy.trap().exec(time.Hour)).
			with(func(sc *scenario, p *pod) { sc.gate, sc.flavor, p.reserve = false, fake.CRIO, 4*s }),
		"a second deletion is heard of late": onePod(deletion, staysOn, []fault{{kind: apiDown, lasts: 15 * s}}, drains("app", 8*s).gets(), proxy.exec(4*s).defers().asNative()).
			with(func(sc *scenario, p *pod) {
				sc.kubelet, p.at, p.grace, p.givenAfter, p.given = kit.V138, s, 20*s, 2300*ms, 5*s
				p.tiers[0] = append(p.tiers[0], drains("worker", s))

			}),
		"a second deletion comes before any call": onePod(deletion, staysOn, nil, drains("app", 5*s).sleeps(4*s), proxy.sleeps(2*s)).
			with(func(_ *scenario, p *pod) { p.givenAfter, p.given = s, 3*s }),
		"a kill goes unreported": onePod(deletion, staysOn, nil, drains("app", 3600*ms), proxy).
			with(func(sc *scenario, p *pod) {
				sc.kubelet, sc.flavor, p.opaque = kit.V138, fake.CRIO, true
				p.grace, p.reserve, p.givenAfter, p.given = 6*s, 4*s, 600*ms, 5*s
			}),
		"an outage keeps cut work unmarked":           newScenario(645),
		"a deletion holds a native sidecar's restart": newScenario(5557),
		"an outage hides a new container":             newScenario(2057),
		"cut work outlasts the budget": onePod(jobDone, fenced, nil, drains("app", 60*s)).
			with(func(sc *scenario, p *pod) { sc.gate, sc.nodeGrace, p.bare, p.at = false, 30*s, true, 10*s }),
		"a stop outlasts its report": onePod(nothing, fenced, nil, drains("app", 40*s), proxy).
			with(func(sc *scenario, p *pod) {
				sc.flavor, sc.nodeGrace, p.grace, p.reserve, p.opaque = fake.CRIO, 15*s, 30*s, 4*s, true
			}),
	}
	for _, known := range slices.Concat(knownDifferences, knownNodeDifferences, knownLapses) {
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

// An allowance that hides nothing any more is to be deleted.
func TestEachAllowanceStillHidesSomething(t *testing.T) {
	app, proxy := drains("app", 3*s), drains("proxy", s)
	examples := map[allowance]scenario{
		faultTakesTime:     onePod(deletion, staysOn, []fault{{kind: crash, at: s, lasts: 6 * s}}, app, proxy),
		faultRepeatsSignal: onePod(deletion, staysOn, []fault{{kind: runtimeRestart, at: s, lasts: s}}, drains("app", 8*s)),
		powerOffRepeatsSignal: onePod(deletion, fenced, nil, drains("app", 8*s)).
			with(func(sc *scenario, _ *pod) { sc.gate = false }),
		kubeletRepeatsSignal: onePod(deletion, fenced, []fault{{kind: cancelled, at: 2 * s}}, drains("app", 40*s).uselessSignal()).
			with(func(sc *scenario, p *pod) { sc.gate, sc.nodeGrace, p.at = false, 15*s, 5*s }),
		hookRunsAgain:    onePod(deletion, staysOn, []fault{{kind: crash, at: s, lasts: s}}, app.exec(4*s)),
		runtimeFailsHook: onePod(deletion, staysOn, []fault{{kind: runtimeErrors, at: 2 * s, lasts: 5 * s}}, app, proxy.exec(s).defers()),
		ungatedCallFails: onePod(deletion, staysOn, []fault{{kind: runtimeRestart, at: s, lasts: s}}, stubborn("app").exec(4*s)).
			with(func(sc *scenario, _ *pod) { sc.gate = false }),
		startFails: slowStart(crash).with(func(_ *scenario, p *pod) { p.tiers[0][0] = p.tiers[0][0].gets() }),
		onlyASidecarsCall: onePod(eviction, staysOn, nil, app.sleeps(9*s), proxy).
			with(func(_ *scenario, p *pod) { p.reserve = 4 * s }),
		restartInTheWay: onePod(deletion, staysOn, nil, app, drains("proxy", 4*s)).
			with(func(_ *scenario, p *pod) { p.at, p.sickFor, p.victims = 2*s, 2*s, p.tiers[1] }),
		specIsUnknown: onePod(arrival, fenced, []fault{{kind: apiDown, lasts: 20 * s}}, app.exec(s)).
			with(func(sc *scenario, p *pod) { p.at, sc.powerAt = s, 5*s }),
		faultSpoilsFeature: onePod(deletion, staysOn, []fault{{kind: apiDown, lasts: 20 * s}}, app).
			with(func(_ *scenario, p *pod) { p.at, p.delay = s, 5*s }),
		goneBeforeSystemd: onePod(deletion, fenced, nil, app.behindShell(), proxy).
			with(func(sc *scenario, p *pod) { p.reserve, sc.powerAt = 4*s, 8*s }),
		noServerForHook: onePod(essential, kubeletLock, nil, app, proxy.gets()).
			with(func(sc *scenario, _ *pod) { sc.powerAt = 5 * s }),
	}
	for _, a := range allowances {
		t.Run(a.name, func(t *testing.T) {
			sc, ok := examples[a]
			if !ok {
				t.Fatal("it has no example")
			}
			if tr := simulate(t, sc); !slices.Contains(tr.allowancesUsed(), a) {
				t.Errorf("the checks pass without it\n%v", tr)
			}
		})
	}
}
