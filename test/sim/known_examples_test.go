package sim

import (
	"slices"
	"testing"

	fake "github.com/lastout/lastout/internal/fakeruntime"
)

// A known difference that no longer shows has been fixed. Delete its entry then,
// and keep its example as a regression test.
func TestEachKnownDifferenceStillShows(t *testing.T) {
	unseen := onePod(eviction, fenced, nil, drains("app", s).behindShell())
	unseen.gate, unseen.flavor, unseen.pods[0].wave = false, fake.CRIO, 1
	unseen.pods = append(unseen.pods, &pod{name: "first", grace: 20 * s, trigger: nothing, tiers: [][]container{{drains("app", 15*s)}}})
	examples := map[string]scenario{
		"crash cuts a start":           slowStart(crash),
		"CRI-O's kill is out of sight": unseen,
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
