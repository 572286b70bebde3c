package config

import "testing"

func TestAnEntryThatIsOffNeedsNoClass(t *testing.T) {
	got := parse(t, "sidecars:\n  catalogue:\n    - {name: git-sync, enabled: false}\n    - {name: tap, class: mesh, enabled: true}\n").Policy().Catalogue
	if len(got) != 2 || !got[0].Off || got[1].Off {
		t.Errorf("%+v, want the first entry off and the second on", got)
	}
}
