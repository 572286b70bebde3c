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
	// A stop signal and a pod's network are read from the runtime's verbose status, which CRI leaves to each runtime.
	t.Run("stop signal and drain actions", func(t *testing.T) {
		besideStockOn(t, old, func(e env) {
			pods := append(e.drainPods(), e.stopSignalPod())
			e.start(pods...)
			e.begin()
			for _, p := range pods {
				e.delete(p.Name)
			}
			e.await("exit", containersOf(pods...)...)
			e.wantDrainActions()
			e.run("a sidecar has its image's stop signal, once", wantOwnStopSignal)
			e.improves("that sidecar is held", func(e env) { e.wantDrained("sigint/app", "sigint/istio-proxy") })
		})
	})
	t.Run("nothing is lost", func(t *testing.T) { besideStockOn(t, old, nothingLostAtDeletion) })
	t.Run("deletion", func(t *testing.T) { besideStockOn(t, old, deletion) })
}
