// Package ledger remembers what lastout has done to each pod beyond one
// termination, so that a restarted daemon neither repeats nor forgets it.
package ledger

import (
	"context"
	"errors"
	"maps"
	"slices"
	"sync"

	"github.com/lastout/lastout/daemon/internal/store"
	"github.com/lastout/lastout/shutdown"
)

const (
	entriesName = "ledger"
	codesName   = "exit-codes"
)

// Verdict is what the gate makes of an instance's exit code.
type Verdict string

// The verdicts.
const (
	// Excused is a sidecar stopped because its apps were done. It exits 0.
	Excused Verdict = "excused"
	// Interrupted is an app stopped before its work was done. It does not exit 0.
	Interrupted Verdict = "interrupted"
)

// Entry is the record of one pod.
type Entry struct {
	// Verdicts are by instance id. They alone are kept across a reboot.
	Verdicts map[string]Verdict `json:"verdicts,omitempty"`
	// JobStops counts, by container name, the stops made to finish a Job.
	JobStops map[string]int `json:"jobStops,omitempty"`
	// Rebuilding is the sandbox that waits to be stopped for a dead essential container.
	Rebuilding string           `json:"rebuilding,omitempty"`
	Backoff    shutdown.Backoff `json:"backoff,omitzero"`
}

func (e Entry) clone() Entry {
	c := e
	c.Verdicts, c.JobStops = map[string]Verdict{}, map[string]int{}
	maps.Copy(c.Verdicts, e.Verdicts)
	maps.Copy(c.JobStops, e.JobStops)
	return c
}

// Ledger holds the entries by pod UID. It is safe for concurrent use.
type Ledger struct {
	run   *store.Dir
	saver *store.Saver

	saving sync.Mutex // keeps saves in the order of their changes

	mu       sync.Mutex       // guards the rest
	entries  map[string]Entry // an entry is replaced, never changed
	verdicts map[string]Verdict
}

// Open reads the ledger. An error names what was lost; the ledger works regardless.
func Open(run, state *store.Dir) (*Ledger, error) {
	l := &Ledger{run: run, entries: map[string]Entry{}, verdicts: map[string]Verdict{}}
	codes, _, codesErr := store.Load[map[string]map[string]Verdict](state, codesName)
	for uid, verdicts := range codes {
		l.entries[uid] = Entry{Verdicts: verdicts}
	}
	entries, _, err := store.Load[map[string]Entry](run, entriesName)
	maps.Copy(l.entries, entries)
	for _, e := range l.entries {
		maps.Copy(l.verdicts, e.Verdicts)
	}
	l.saver = store.NewSaver(0, func() {
		codes := map[string]map[string]Verdict{}
		for uid, e := range l.snapshot() {
			if len(e.Verdicts) > 0 {
				codes[uid] = e.Verdicts
			}
		}
		store.Save(state, codesName, codes)
	})
	return l, errors.Join(codesErr, err)
}

// Run writes verdicts to the disk until ctx ends.
func (l *Ledger) Run(ctx context.Context) { l.saver.Run(ctx) }

// Flush returns when the verdicts are on the disk, or ctx ends.
func (l *Ledger) Flush(ctx context.Context) { l.saver.Flush(ctx) }

func (l *Ledger) snapshot() map[string]Entry {
	l.mu.Lock()
	defer l.mu.Unlock()
	return maps.Clone(l.entries)
}

// UIDs lists the pods that have an entry.
func (l *Ledger) UIDs() []string { return slices.Collect(maps.Keys(l.snapshot())) }

// Entry returns a pod's record, which the caller must not change.
func (l *Ledger) Entry(uid string) Entry {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.entries[uid]
}

// Verdict returns the verdict on an instance, or "".
func (l *Ledger) Verdict(id string) Verdict {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.verdicts[id]
}

// Change edits a pod's record. It returns once a restarted daemon would find it.
func (l *Ledger) Change(uid string, edit func(*Entry)) {
	l.mu.Lock()
	e := l.entries[uid].clone()
	edit(&e)
	l.entries[uid] = e
	maps.Copy(l.verdicts, e.Verdicts)
	l.mu.Unlock()
	l.save(e)
}

// Forget drops the record of a pod that has gone.
func (l *Ledger) Forget(uid string) {
	l.mu.Lock()
	e, had := l.entries[uid]
	delete(l.entries, uid)
	for id := range e.Verdicts {
		delete(l.verdicts, id)
	}
	l.mu.Unlock()
	if had {
		l.save(e)
	}
}

func (l *Ledger) save(changed Entry) {
	l.saving.Lock()
	defer l.saving.Unlock()
	store.Save(l.run, entriesName, l.snapshot())
	if len(changed.Verdicts) > 0 {
		l.saver.Changed()
	}
}
