package summary

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"golang.org/x/text/encoding/unicode"

	"github.com/lastout/lastout/daemon/control"
	"github.com/lastout/lastout/shutdown"
)

var noon = time.Date(2026, 3, 1, 12, 0, 0, 0, time.UTC)

type stop = control.ContainerStop

func termination(name, workload string, containers ...stop) control.Termination {
	return control.Termination{Namespace: "shop", Name: name, UID: name, Workload: workload, Start: noon, GraceSeconds: 30.004, Containers: containers}
}

func TestByWorkload(t *testing.T) {
	hooked := stop{Name: "app", HookStart: noon, HookEnd: noon.Add(15 * time.Second), Signalled: noon.Add(15 * time.Second), TookSeconds: 12}
	got := ByWorkload([]control.Termination{
		termination("web-1", "web", stop{Name: "app", TookSeconds: 5}, stop{Name: "proxy", TookSeconds: 1, GoneEarlySeconds: 4}),
		termination("web-2", "web", stop{Name: "app", TookSeconds: 8}, stop{Name: "proxy", TookSeconds: 1, GoneEarlySeconds: 7}),
		termination("api-1", "api", hooked),
		termination("queue-0", "queue", stop{Name: "app", TookSeconds: 30, Outcome: shutdown.OutcomeKilled}),
		termination("script", "", stop{Name: "app", TookSeconds: 30, Outcome: shutdown.OutcomeKilled, IgnoredSignal: true}),
		termination("script", "", stop{Name: "app", TookSeconds: 30, Outcome: shutdown.OutcomeKilled, IgnoredSignal: true}),
		termination("quick", "", stop{Name: "debugger", Kind: shutdown.Ephemeral, TookSeconds: 30, Outcome: shutdown.OutcomeKilled}),
	})
	want := []Workload{
		{"shop", "script", 2, 0, 2, "app", 30, 30, 30, []string{"app"}}, // more time would not help
		{"shop", "queue", 1, 0, 1, "app", 30, 30, 60, []string{}},
		{"shop", "web", 2, 2, 0, "app", 8, 30, 30, []string{}},
		{"shop", "api", 1, 0, 0, "app", 27, 30, 45, []string{}},
		{"shop", "quick", 1, 0, 0, "", 0, 30, 30, []string{}},
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
}

func TestReadLog(t *testing.T) {
	report, err := json.Marshal(termination("web-1", "web"))
	if err != nil {
		t.Fatal(err)
	}
	line := fmt.Sprintf(`{"time":"2026-03-01T12:00:31Z","level":"INFO","msg":%q,"report":%s}`, control.ReportMessage, report)
	other := `time=2026-03-01T12:00:00Z level=INFO msg="container exited" pod=shop/web-1` + "\n"
	utf16, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(line + "\r\n")
	if err != nil {
		t.Fatal(err)
	}
	for name, tt := range map[string]struct {
		log     string
		damaged []int
	}{
		"among other lines":    {log: other + line + "\n" + `{"msg":"started"}`},
		"from journalctl":      {log: "Mar 01 12:00:31 node-1 lastout[7]: " + line},
		"from kubectl":         {log: "[pod/lastout-x/lastout] " + line + "\n"},
		"saved by PowerShell":  {log: utf16},
		"twice":                {log: line + "\n" + line},
		"beside one cut short": {log: other + line[:200] + "\n" + line, damaged: []int{2}},
	} {
		list, damaged, err := ReadLog(strings.NewReader(tt.log))
		if list = Distinct(list); err != nil || len(list) != 1 || list[0].Workload != "web" || !cmp.Equal(damaged, tt.damaged) {
			t.Errorf("%s: read %+v, damaged %v, error %v", name, list, damaged, err)
		}
	}
	if _, _, err := ReadLog(strings.NewReader(other)); err == nil || !strings.Contains(err.Error(), control.ReportMessage) {
		t.Errorf("a log with no termination: %v", err)
	}
}
