package host

import (
	"context"
	"testing"
)

func TestFinishes(t *testing.T) {
	if !finishes(t.Context(), func() {}) {
		t.Error("did not wait for work that ends")
	}
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	if finishes(ctx, func() { cancel(); <-t.Context().Done() }) {
		t.Error("work that hangs counted as finished")
	}
}

func TestSyncRunsOutsideTheDaemon(t *testing.T) {
	const run = "run fail ExecStart=[[/usr/bin/env [/usr/bin/env sync] false]] DefaultDependencies=false"
	h, m := newBusManager(t)
	h.Sync(t.Context())
	m.wantCalls(t, run)

	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	m.with(func() { m.results[run], m.onCall = "never", func(string) { cancel() } })
	h.Sync(ctx) // returns, although the job never ends
	m.wantCalls(t, run)
}
