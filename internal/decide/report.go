package decide

import (
	"fmt"
	"strings"
	"time"

	"github.com/lastout/lastout/shutdown"
)

// ReportWait is how long the report of a finished termination waits for its exit
// codes. The kernel tells of an exit at once, but only the runtime has the code.
const ReportWait = 10 * time.Second

// BadTermination is the reason of the event that carries a termination's findings.
const BadTermination = "BadTermination"

// Report is a finished termination with the exit codes that could be had. It is an
// input of the [Node].
type Report struct{ Stop *shutdown.Termination }

func (Report) nodeInput() {}

// ForReport returns a copy of a termination that is fit to show and to keep: on
// the wall clock, and without the hooks' commands.
func ForReport(t *shutdown.Termination, toWall time.Duration) *shutdown.Termination {
	t = t.Shifted(toWall)
	t.Redact()
	return t
}

// Unread returns, by container name, the instances that exited with a code that is not known yet.
func Unread(t *shutdown.Termination) map[string]string {
	unread := map[string]string{}
	for _, r := range t.Summarize().Results {
		if !r.Exited.IsZero() && r.ExitCode == nil {
			unread[r.Name] = r.ID
		}
	}
	for _, e := range t.Events {
		if _, ok := unread[e.Container]; ok && e.Kind == shutdown.Restarted {
			unread[e.Container] = e.ID
		}
	}
	return unread
}

// NewReport completes a termination with exit codes, which are by container name.
func NewReport(t *shutdown.Termination, codes map[string]int32) Report {
	t = ForReport(t, 0)
	for name, code := range codes {
		t.SetExitCode(name, code)
	}
	return Report{t}
}

// Complaint words what went badly in a termination, for the owner of its pod. It is
// empty if nothing did, or if lastout was told to leave the pod alone.
func Complaint(t *shutdown.Termination) string {
	var findings []string
	for _, r := range t.Summarize().Results {
		if text := finding(t, r); text != "" {
			findings = append(findings, text)
		}
	}
	if len(findings) == 0 || t.Plan.Ignored != "" && !t.Plan.Observed {
		return ""
	}
	how := "trigger " + string(t.Trigger)
	if t.OnlyRecorded() {
		how += ", only recorded"
	}
	return fmt.Sprintf("Pod %s (%s): %s", t.Plan.Name, how, strings.Join(findings, "; "))
}

func finding(t *shutdown.Termination, r shutdown.Result) string {
	who, code := fmt.Sprintf("the %s container %s", r.Role, r.Name), ""
	if r.ExitCode != nil {
		code = fmt.Sprintf(", exit code %d", *r.ExitCode)
	}
	killed := fmt.Sprintf("%s was killed after %s%s", who, r.Took.Round(100*time.Millisecond), code)
	switch {
	case r.Kind == shutdown.Ephemeral: // a debug shell is no fault of the workload's
	case r.IgnoredSignal():
		return killed + ": its first process ignores its stop signal, so more time would not help"
	case r.Outcome == shutdown.OutcomeKilled:
		return killed + ": " + r.Budget + " ran out"
	case r.OutOfOrder && r.GoneEarly > 0:
		return fmt.Sprintf("%s was gone %s before its app%s", who, r.GoneEarly.Round(100*time.Millisecond), code)
	case r.Outcome == shutdown.OutcomeUnseen && t.PowerOff:
		return who + " outlasted its time, and was left to systemd"
	}
	return ""
}
