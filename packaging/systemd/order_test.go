package systemd_test

import (
	"io/fs"
	"slices"
	"strings"
	"testing"

	"github.com/lastout/lastout/packaging/systemd"
)

const anchor = "lastout-anchor.target"

// words returns what a unit's lines give for any of the keys.
func words(t *testing.T, unit string, keys ...string) (all []string) {
	text, err := fs.ReadFile(systemd.Units(), unit)
	check(t, err)
	for line := range strings.Lines(string(text)) {
		if key, value, _ := strings.Cut(line, "="); slices.Contains(keys, key) {
			all = append(all, strings.Fields(strings.ReplaceAll(value, "'", ""))...)
		}
	}
	return all
}

func TestNetworkMountsOrderTheShutdownAndNotTheBoot(t *testing.T) {
	units, err := fs.Glob(systemd.Units(), "lastout*")
	check(t, err)
	for _, unit := range units {
		if unit != anchor && slices.Contains(words(t, unit, "After"), "remote-fs.target") {
			t.Errorf("%s waits for network mounts at boot", unit)
		}
		if slices.Contains(words(t, unit, "Wants", "Requires", "BindsTo"), anchor) {
			t.Errorf("%s puts %s in the boot's transaction", unit, anchor)
		}
	}
	if !slices.Contains(words(t, anchor, "After"), "remote-fs.target") || !slices.Contains(words(t, anchor, "Before"), "lastout.service") {
		t.Errorf("%s does not stop between the daemon and the mounts", anchor)
	}
	if start := words(t, "lastout.service", "ExecStartPost"); !slices.Contains(start, anchor) || !slices.Contains(start, "--job-mode=ignore-dependencies") {
		t.Errorf("the daemon's unit does not start %s at once: %q", anchor, start)
	}
}

// systemd would hold a container's start for as long as the daemon stops, and the daemon waits for that start.
func TestContainersAreOrderedAgainstTheDaemonOnlyThroughTheAnchor(t *testing.T) {
	for _, dropIn := range []string{"cri-containerd-.scope.d/lastout.conf", "crio-.scope.d/lastout.conf"} {
		if order := words(t, dropIn, "Before", "After"); !slices.Equal(order, []string{anchor}) {
			t.Errorf("%s is ordered against %q", dropIn, order)
		}
	}
}
