package systemd_test

import (
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/lastout/lastout/packaging/systemd"
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// TestStopPostStartsBypass runs lastout.service's ExecStopPost= against a
// systemctl that only prints.
func TestStopPostStartsBypass(t *testing.T) {
	unit, err := fs.ReadFile(systemd.Units(), "lastout.service")
	check(t, err)
	match := regexp.MustCompile(`(?m)^ExecStopPost=\S+ -c '(.*)'$`).FindStringSubmatch(strings.ReplaceAll(string(unit), "\\\n", " "))
	if match == nil {
		t.Fatal("no ExecStopPost=")
	}
	for name, tc := range map[string]struct {
		result    string
		lastFroze time.Duration
		gateOff   bool
		want      bool
	}{
		"stop":                  {result: "success"},
		"crash":                 {result: "signal", lastFroze: time.Second},
		"hang at start":         {result: "timeout", want: true},
		"hang without the gate": {result: "timeout", gateOff: true},
		"first freeze":          {result: "watchdog"},
		"second freeze":         {result: "watchdog", lastFroze: time.Second, want: true},
		"freezes an hour apart": {result: "watchdog", lastFroze: time.Hour},
	} {
		dir := t.TempDir()
		marker := filepath.Join(dir, "froze")
		if tc.lastFroze != 0 {
			check(t, os.WriteFile(marker, nil, 0o600))
			check(t, os.Chtimes(marker, time.Time{}, time.Now().Add(-tc.lastFroze)))
		}
		stub := `systemctl() { if [ "$2" = is-active ]; then $ACTIVE; else echo "$*"; fi; }; `
		cmd := exec.Command("sh", "-c", stub+strings.NewReplacer("$$", "$", "/run/lastout", dir).Replace(match[1]))
		cmd.Env = append(os.Environ(), "SERVICE_RESULT="+tc.result, map[bool]string{false: "ACTIVE=true", true: "ACTIVE=false"}[tc.gateOff])
		out, err := cmd.CombinedOutput()
		check(t, err)
		want := ""
		if tc.want {
			want = "--no-block --job-mode=fail start lastout-bypass.socket\n"
		}
		if string(out) != want {
			t.Errorf("%s: got %q, want %q", name, out, want)
		}
		if _, err := os.Stat(marker); tc.result == "watchdog" && err != nil {
			t.Errorf("%s: the freeze was not recorded: %v", name, err)
		}
	}
}
