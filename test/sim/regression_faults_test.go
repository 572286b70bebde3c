package sim

import (
	"strings"
	"testing"
	"time"

	"github.com/lastout/lastout/daemon"
	fake "github.com/lastout/lastout/test/fakeruntime"
)

// Each of these lost a container its signal, its time or its result when two events met.
func TestWhenEventsMeet(t *testing.T) {
	app := drains("app", 3*s)
	job := func(power power, faults []fault, containers ...container) scenario {
		return onePod(jobDone, power, faults, containers...).with(func(sc *scenario, p *pod) { p.at, sc.powerAt = s, 1500*ms })
	}
	for name, sc := range map[string]scenario{
		"a restarted daemon signals an app behind a shell": onePod(nothing, fenced,
			[]fault{{kind: crash, at: 2 * s, lasts: 3 * s}}, app.behindShell().sleeps(2*s)),
		"a restarted daemon meets a deadline with the runtime away": onePod(nothing, fenced,
			[]fault{{kind: crash, at: 3 * s, lasts: s}, {kind: runtimeErrors, at: 2 * s, lasts: 11 * s}}, app.uselessSignal()),
		"a restarted daemon meets a deadline and a power-off": onePod(deletion, fenced,
			[]fault{{kind: crash, at: 5 * s, lasts: 7 * s}}, drains("app", s), drains("proxy", s).uselessSignal()).
			with(func(sc *scenario, _ *pod) { sc.powerAt = 6 * s }),
		"a termination gives up while the runtime is away": onePod(nothing, fenced,
			[]fault{{kind: plannedRestart, at: 2 * s, lasts: s}, {kind: runtimeHang, at: 1500 * ms, lasts: 20 * s}}, stubborn("app")),
		"CRI-O is stopping an app at a power-off": onePod(deletion, fenced, nil, app.uselessSignal()).
			with(func(sc *scenario, _ *pod) { sc.flavor = fake.CRIO }),
		"a deletion in a later wave meets a power-off":   onePod(deletion, evicting, nil, app.behindShell()).behind(15 * s),
		"the kubelet waits for what was left to systemd": onePod(nothing, evicting, nil, drains("app", 9*s).uselessSignal()),
		"an evicted app has an httpGet hook":             onePod(nothing, evicting, nil, drains("app", 9*s).gets()),
		"an evicted pod's native sidecar is slow":        onePod(nothing, evicting, nil, drains("app", 8*s), drains("proxy", 6*s).asNative()),
		"a lone app's hook waits for the runtime":        onePod(eviction, staysOn, []fault{{kind: runtimeRestart, at: 2 * s, lasts: 14 * s}}, drains("app", s).exec(5*s)),
		"a Job under Kata ends just before a power-off": job(fenced, nil, app).
			with(func(sc *scenario, p *pod) { p.opaque, sc.reportDelay = true, 1700*ms }),
		"a Job ends just before a power-off with the runtime away": job(fenced, []fault{{kind: runtimeRestart, at: 1600 * ms, lasts: 7 * s}}, app, drains("logs", s)).
			with(func(sc *scenario, p *pod) { p.bare, p.quitsAfter, sc.reportDelay = true, 200*ms, 1700*ms }),
		"a restart meets a bare pod's stop": job(fenced, []fault{{kind: crash, at: 2 * s, lasts: 4 * s}}, app).
			with(func(sc *scenario, p *pod) { p.bare, p.at, sc.gate = true, 20*s, false }),
		"a power-off cuts off a hook that the kubelet has given up on": onePod(eviction, fenced, nil, drains("app", s/2), stubborn("proxy").exec(time.Hour)).
			with(func(sc *scenario, p *pod) { p.grace, sc.powerAt = 0, 1500*ms }),
		"a power-off meets a call of lastout's own": onePod(liveness, fenced, []fault{{kind: crash, at: s, lasts: s}}, drains("app", 40*s)).
			with(func(sc *scenario, _ *pod) { sc.powerAt = 5 * s }),
		"the kubelet's kill in a power-off is reported": onePod(deletion, evicting, nil, drains("app", 15*s)).
			with(func(_ *scenario, p *pod) { p.opaque = true }),
		"a hook outlasts a traffic delay and the grace": onePod(deletion, staysOn, nil, stubborn("app").exec(time.Hour)).
			with(func(_ *scenario, p *pod) { p.grace, p.delay = 20*s, 12*s }),
		"the clock is set while a shipper settles": onePod(jobDone, staysOn, []fault{{kind: clockJump, at: 1200 * ms, n: 8}}, app, drains("logs", s)).
			with(func(sc *scenario, p *pod) { p.at, p.quitsAfter, sc.reportDelay = s, 6*s, 700*ms }),
		"a hook comes to a daemon that has no pods yet": onePod(nothing, kubeletLock,
			[]fault{{kind: runtimeRestart, at: 7171 * ms, lasts: 544 * ms}, {kind: plannedRestart, at: 7380 * ms, lasts: 308250 * time.Microsecond}}, drains("app", s).exec(s)).
			with(func(sc *scenario, _ *pod) { sc.flavor, sc.powerAt = fake.CRIO, 7416*ms }),
	} {
		t.Run(name, func(t *testing.T) { simulate(t, sc) })
	}
}

// The gate does not wait for a daemon that gets no CPU. That costs the order, and must cost nothing else.
func TestAStarvedDaemonRepeatsNoSignal(t *testing.T) {
	sc := onePod(deletion, staysOn, nil, drains("app", 4*s), drains("proxy", 6*s))
	sc.pods[0].at = 2 * s
	sc.sabotage = func(_ *testing.T, parts *daemon.Parts) {
		uptime, from, to := parts.Uptime, time.Now().Add(4*s), time.Now().Add(8*s)
		parts.Uptime = func() time.Duration {
			if time.Now().After(from) {
				time.Sleep(time.Until(to))
			}
			return uptime()
		}
	}
	rec := play(t, sc, withLastout)
	if !strings.Contains(rec.log, "letting a call through unchecked") {
		t.Fatalf("the gate waited, so the test shows nothing:\n%s", rec.log)
	}
	for _, c := range sc.pods[0].containers() {
		if l := rec.pod("web").first(c); l.terms != 1 || l.killed() {
			t.Errorf("%s had %d signals (killed: %t):\n%s", c.Name, l.terms, l.killed(), rec.timeline())
		}
	}
}
