package host

import (
	"context"
	"errors"
	"testing"

	"github.com/google/go-cmp/cmp"
)

func TestGateChangesNothingIfTheKubeletMayNotRestart(t *testing.T) {
	ctx, n := t.Context(), newGateNode(t, gateKubeadm(gateTree{gateTestConfig: "kind: KubeletConfiguration\n"})).boot()
	refusal := errors.New("a pod would be rejected")
	refuse := GateOptions{CheckRestart: func(context.Context) error { return refusal }}
	for _, change := range []func(context.Context, GateOptions) error{n.EnableGate, n.DisableGate} {
		files, restarts := n.files(), n.restarts
		if err := change(ctx, refuse); !errors.Is(err, refusal) || n.restarts != restarts {
			t.Errorf("error %v after %d restarts", err, n.restarts-restarts)
		}
		if diff := cmp.Diff(files, n.files()); diff != "" {
			t.Error(diff)
		}
		n.must(change(ctx, GateOptions{}))
		n.must(change(ctx, refuse)) // a repeat restarts nothing
	}
}

func TestGateRollsBackWithoutAskingAgain(t *testing.T) {
	n := newGateNode(t, gateKubeadm(gateTree{gateTestConfig: "kind: KubeletConfiguration\n"})).boot()
	asked := 0
	err := n.EnableGate(t.Context(), GateOptions{
		CheckRestart: func(context.Context) error { asked++; return nil },
		Confirm:      func(context.Context) error { return errors.New("no call arrived") },
	})
	if err == nil || asked != 1 || n.GateState(t.Context()).Enabled {
		t.Errorf("error %v, asked %d times, state %+v", err, asked, n.GateState(t.Context()))
	}
}
