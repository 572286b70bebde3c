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
	killed := onePod(deletion, fenced, []fault{{kind: crash, at: 2 * s, lasts: 9 * s}}, drains("app", s).behindShell())
	killed.flavor, killed.powerAt = fake.CRIO, 3*s
	examples := map[string]scenario{
		"crash in postStart before an httpGet hook":  slowStart(crash).with(func(_ *scenario, p *pod) { p.tiers[0][0] = p.tiers[0][0].gets() }),
		"crash puts a hook off until the power goes": down,
		"crash meets the runtime's kill":             killed,
		"CRI-O's kill is out of sight":               unseen,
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
