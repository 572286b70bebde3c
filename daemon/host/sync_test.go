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
