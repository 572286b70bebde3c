package kubeletconf

import (
	"slices"
	"strings"
	"testing"
)

// FuzzParseFlags checks the rule that the gate rests on: whatever comes before, the last flag wins.
func FuzzParseFlags(f *testing.F) {
	for _, seed := range []string{"kubelet --config a --config=b", "--container_runtime_endpoint", "--kubeconfig= -- --config"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, line string) {
		args := strings.Fields(line)
		ParseFlags(args)
		if slices.Contains(args, "--") {
			return
		}
		// The first word added is the value of a flag that may have been left open.
		got := ParseFlags(append(args, "value", "--container-runtime-endpoint=last")).Endpoints
		if len(got) == 0 || got[len(got)-1] != "last" {
			t.Errorf("endpoints of %q = %q", args, got)
		}
	})
}
