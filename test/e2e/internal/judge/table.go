package judge

import (
	"fmt"
	"strings"
	"text/tabwriter"

	"github.com/lastout/lastout/test/e2e/internal/record"
)

type row struct{ subject, stock, lastout string }

// String gives the two outcomes side by side, with times in seconds since the stop was asked for, and then the differences.
func (v Verdict) String() string {
	var text strings.Builder
	table := tabwriter.NewWriter(&text, 0, 0, 3, ' ', 0)
	// Writes to a Builder cannot fail.
	for _, r := range append([]row{{"", "STOCK", "LASTOUT"}}, v.rows...) {
		_, _ = fmt.Fprintf(table, "%s\t%s\t%s\n", r.subject, r.stock, r.lastout)
	}
	_ = table.Flush()
	for _, d := range v.Differences {
		fmt.Fprintln(&text, d)
	}
	return text.String()
}

func (f fate) String() string {
	if !f.started {
		return "never started"
	}
	var parts []string
	add := func(what string, e *record.Event) {
		if e != nil {
			parts = append(parts, fmt.Sprintf("%s %.1f", what, e.At-f.asked))
		}
	}
	if f.hookEnd == nil {
		add("unfinished hook", f.hook)
	}
	add("hook done", f.hookEnd)
	add("signal", f.signal)
	add("crash", f.crash)
	add("exit", f.exit)
	switch {
	case f.exit != nil && !f.saved:
		parts = append(parts, "data lost")
	case !f.ended() && f.signal != nil:
		parts = append(parts, fmt.Sprintf("last seen %.1f", f.last-f.asked))
	case !f.ended():
		parts = append(parts, "no signal")
	}
	if f.returned {
		parts = append(parts, "back")
	}
	return strings.Join(parts, ", ")
}

func readiness(run Run) string {
	if run.Ready {
		return "Ready"
	}
	return "NotReady"
}
