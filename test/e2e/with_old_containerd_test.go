//go:build e2e

package e2e

import (
	"testing"

	"github.com/lastout/lastout/test/e2e/internal/vm"
)

// TestOldContainerd repeats the gate's scenarios on containerd 1.6. It needs its own machine, so its file sorts last.
func TestOldContainerd(t *testing.T) {
	long(t)
	fault := killDaemon
	if stock {
		fault = "true"
	}
	for _, scenario := range []struct {
		name string
		run  func(env)
	}{
		{"passes calls through", gatePassesCallsThrough},
		{"deletion", deletion},
		{"sidecar restart", sidecarRestart},
		{"kill -9", func(e env) { deletionSurvives(e, fault) }},
	} {
		t.Run(scenario.name, func(t *testing.T) { scenario.run(setupOn(t, vm.Options{OldContainerd: true}, gateOn)) })
	}
}
