//go:build e2e

package e2e

import (
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/lastout/lastout/test/e2e/internal/vm"
)

// TestCRIConformance runs critest's sandbox, container, exec and streaming specs directly and through the gate.
func TestCRIConformance(t *testing.T) {
	long(t)
	binary := filepath.Join(vm.CacheDir(), "tools", "critest")
	if _, err := os.Stat(binary); err != nil {
		t.Fatalf("run test/e2e/install-tools.sh with LASTOUT_E2E_FULL=1: %v", err)
	}
	e := setup(t, gateOn)
	e.must(e.node.Push(binary, "/root/critest"))
	e.write("/root/images.yaml", "defaultTestContainerImage: e2e.test/busybox:1\n")
	// The kubelet would remove sandboxes that are not its own.
	e.later("systemctl start kubelet")
	e.sh("systemctl stop kubelet")

	direct := e.critest("/run/containerd/containerd.sock")
	passed := 0
	for spec, state := range direct {
		if state == "passed" {
			passed++
		} else {
			e.Logf("%s without the gate: %s", state, spec)
		}
	}
	e.Logf("%d specs ran, and %d passed without the gate", len(direct), passed)
	// The same failures on both sides would prove nothing.
	if passed < 20 {
		e.Fatal("too few specs passed for the comparison to mean anything")
	}
	e.run("the gate gives the same results", func(e env) {
		e.needProduct()
		if diff := cmp.Diff(direct, e.critest("/run/lastout/gate.sock")); diff != "" {
			e.Errorf("results (-direct +gate):\n%s", diff)
		}
	})
}

// critest returns the outcome of each spec that ran. Port forwarding is left out: it needs a web server's image.
func (e env) critest(socket string) map[string]string {
	e.Helper()
	e.sh(`cd /root; rm -f critest.json critest.done
		(./critest -runtime-endpoint unix://` + socket + ` -image-endpoint unix://` + socket + ` -test-images-file images.yaml \
			-ginkgo.focus '\] (PodSandbox|Container|Streaming|Runtime info) runtime should' -ginkgo.skip portforward \
			-ginkgo.no-color -ginkgo.json-report critest.json || true; : >critest.done) </dev/null &>critest.log &`)
	e.within(5*patience, "critest", func() error {
		_, err := e.node.Run("sleep 2; test -e /root/critest.done")
		return err
	})
	var suites []struct {
		SpecReports []struct {
			ContainerHierarchyTexts []string
			LeafNodeText, State     string
		}
	}
	e.must(json.Unmarshal([]byte(e.sh("cat /root/critest.json || { tail -n 50 /root/critest.log; false; }")), &suites))
	results := map[string]string{}
	for _, suite := range suites {
		for _, spec := range suite.SpecReports {
			if spec.LeafNodeText != "" && spec.State != "skipped" {
				results[strings.Join(append(spec.ContainerHierarchyTexts, spec.LeafNodeText), " ")] = spec.State
			}
		}
	}
	return results
}
