//go:build e2e

package e2e

import (
	"testing"

	"github.com/lastout/lastout/test/e2e/internal/vm"
)

// TestOldContainerd repeats the gate's scenarios on containerd 1.6. It needs its own machine, so its file sorts last.
func TestOldContainerd(t *testing.T) {
	long(t)
	old := site{options: vm.Options{OldContainerd: true}, gate: gateOn}
	t.Run("passes calls through", func(t *testing.T) { gatePassesCallsThrough(setupOn(t, old)) })
	t.Run("sidecar restart", func(t *testing.T) { sidecarRestart(setupOn(t, old)) })
	t.Run("kill -9", func(t *testing.T) {
		e := setupOn(t, old)
		e.needProduct()
		deletionSurvives(e, killDaemon)
	})
	t.Run("nothing is lost", func(t *testing.T) { besideStockOn(t, old, nothingLostAtDeletion) })
	t.Run("deletion", func(t *testing.T) { besideStockOn(t, old, deletion) })
}
