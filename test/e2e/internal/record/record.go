// Package record reads what probe containers wrote down about their own lives.
package record

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
)

// Event is one line of the record.
type Event struct {
	At      float64 // seconds since boot
	Name    string  // NAMESPACE/POD/CONTAINER, or "node"
	Kind    string  // start, term, alive, exit, hook and so on
	Attempt int     // which start of the container this belongs to, from 1
	Score   int     // the process's own oom_score_adj
	Code    int     // of an exit
}

// Record is a list of events in the order they were written.
type Record []Event

// Parse reads the complete lines of text. It skips damaged ones, since the power can go in mid-line.
func Parse(text string) Record {
	var record Record
	for line := range strings.Lines(text) {
		var e Event
		n, _ := fmt.Sscanf(line, "%f %s %s attempt=%d score=%d code=%d", &e.At, &e.Name, &e.Kind, &e.Attempt, &e.Score, &e.Code)
		if n >= 3 && strings.HasSuffix(line, "\n") {
			record = append(record, e)
		}
	}
	return record
}

// Of returns the events of one name, or with "NAME#2" of its second attempt. Kinds, if given, narrow them further.
func (r Record) Of(name string, kinds ...string) Record {
	name, attempt, one := strings.Cut(name, "#")
	return slices.DeleteFunc(slices.Clone(r), func(e Event) bool {
		return e.Name != name || one && strconv.Itoa(e.Attempt) != attempt || len(kinds) > 0 && !slices.Contains(kinds, e.Kind)
	})
}

// String prints one event a line, with only the last of each container's runs of "alive".
func (r Record) String() string {
	var text strings.Builder
	for i, e := range r {
		if e.Kind == "alive" && len(r[i+1:].Of(e.Name, "alive", "exit")) > 0 {
			continue
		}
		fmt.Fprintf(&text, "%9.3f %s#%d %s\n", e.At, e.Name, e.Attempt, e.Kind)
	}
	return text.String()
}
