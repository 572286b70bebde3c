package gate

import (
	"testing"
	"testing/synctest"
	"time"

	"google.golang.org/grpc/connectivity"
)

func TestCallsWaitForTheStartOnAnAcceptedConnection(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		started := make(chan struct{})
		r := newRig(t, Options{Started: started}, echo(0))
		answered := make(chan error, 1)
		go func() {
			_, err := r.invoke(t.Context(), "/test/Echo", "early")
			answered <- err
		}()

		time.Sleep(time.Minute)
		if state := r.client.GetState(); state != connectivity.Ready {
			t.Errorf("the connection is %s", state)
		}
		r.locked(func() {
			if len(r.received) > 0 {
				t.Errorf("the runtime got %q before the start", r.received)
			}
		})
		close(started)
		must(t, <-answered)
	})
}
