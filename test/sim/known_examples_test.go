package sim

import (
	"slices"
	"testing"

	fake "github.com/lastout/lastout/internal/fakeruntime"
)

// A known difference that no longer shows has been fixed. Delete its entry then,
// and keep its example as a regression test.
func TestEachKnownDifferenceStillShows(t *testing.T) {
	unseen := onePod(eviction, fenced, nil, drains("app", s).behindShell()).behind(15 * s)
	unseen.gate, unseen.flavor = false, fake.CRIO
	down := onePod(deletion, direct, []fault{{kind: crash, at: s, lasts: 5 * s}}, deaf("app").exec(2*s))
	down.powerAt = 4 * s
	forgetful := onePod(deletion, staysOn, []fault{{kind: fullRunDir, lasts: 20 * s}, {kind: crash, at: 1500 * ms, lasts: 4 * s}},
		drains("app", 600*ms), deaf("logs"), deaf("proxy").exec(3*s).asNative())
	forgetful.pods[0].at = s
	examples := map[string]scenario{
		"crash cuts a start":                   slowStart(crash),
		"crash meets a power-off or an outage": down,
		"restart without a record":             forgetful,
		"CRI-O's kill is out of sight":         unseen,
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
