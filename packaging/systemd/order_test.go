package systemd_test

import (
	"io/fs"
	"slices"
	"strings"
	"testing"

	"github.com/lastout/lastout/packaging/systemd"
)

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
	const mounts = "lastout-mounts.target"
	units, err := fs.Glob(systemd.Units(), "lastout*")
	check(t, err)
	for _, unit := range units {
		if unit != mounts && slices.Contains(words(t, unit, "After"), "remote-fs.target") {
			t.Errorf("%s waits for network mounts at boot", unit)
		}
		if slices.Contains(words(t, unit, "Wants", "Requires", "BindsTo"), mounts) {
			t.Errorf("%s puts %s in the boot's transaction", unit, mounts)
		}
	}
	if !slices.Contains(words(t, mounts, "After"), "remote-fs.target") || !slices.Contains(words(t, mounts, "Before"), "lastout.service") {
		t.Errorf("%s does not stop between the daemon and the mounts", mounts)
	}
	if start := words(t, "lastout.service", "ExecStartPost"); !slices.Contains(start, mounts) || !slices.Contains(start, "--job-mode=ignore-dependencies") {
		t.Errorf("the daemon's unit does not start %s at once: %q", mounts, start)
	}
}
