package shutdown_test

import (
	"testing"
	"time"

	"github.com/lastout/lastout/shutdown"
)

// A pod of brief grace waits for a hook that has to run again, but not for one that never will.
func TestALostHookDoesNotPutTheKillOffForever(t *testing.T) {
	for _, end := range []shutdown.EventKind{shutdown.Signalled, shutdown.Exited} {
		t.Run(string(end), func(t *testing.T) {
			hooked := running("hooked")
			hooked.PreStop = &shutdown.Hook{Kind: shutdown.HookExec}
			pod := shutdown.Pod{UID: "u", HasSpec: true, Grace: time.Second, Containers: []shutdown.Container{hooked, running("deaf")}}
			stop := shutdown.Begin(shutdown.Policy{}.Plan(pod), shutdown.TriggerNode, shutdown.Lastout, epoch)
			stop.Record(epoch, shutdown.Signalled, "deaf", "")
			for _, kind := range []shutdown.EventKind{shutdown.HookStarted, shutdown.HookLost, shutdown.HookStarted} {
				stop.Record(epoch, kind, "hooked", "")
			}
			second := epoch.Add(time.Second)
			stop.Record(second, end, "hooked", "")
			stop.Record(second, shutdown.HookLost, "hooked", "")

			if got := stop.KillTime(epoch.Add(time.Minute), "id-deaf").Sub(epoch); got != shutdown.Floor {
				t.Errorf("the other container is killed at %v, want %v", got, shutdown.Floor)
			}
		})
	}
}
