//go:build e2e

package e2e

import (
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/lastout/lastout/test/e2e/internal/vm"
)

// TestFleet goes from a trial to a power-off as a platform team would. On the node it
// does only what configuration management does: it places files, installs and reloads.
// It learns everything through kubectl, and from the journal as a log shipper exports it.
func TestFleet(t *testing.T) {
	long(t)
	e := setupOn(t, site{stock: true})
	began := time.Now().Add(-time.Minute) // the node's clock may lag
	e.sh("mkdir -p /etc/lastout/config.d")
	e.write(configPath, "mode: observe\n")
	e.install(debUnderTest(t))
	t.Cleanup(func() { shared.crowded = true }) // the next test must not get this config
	e.wantEnforcing("False", "Observe")

	web := e.deployment(e.mesh("web", "drain=5 code=3"))
	shell := e.deployment(e.pod("shell").with("app", "", script("PROBE; exit")).grace(4))
	queue := e.statefulSet(e.pod("queue").with("app", "ignore").istio("").grace(6))
	e.waitRunning(web, shell, queue)

	e.run("observe mode's findings leave the node", func(e env) {
		e.delete(e.onlyPod("web").Name, e.onlyPod("shell").Name)
		early := e.awaitEvent(e.ns, "BadTermination", "web-", "the sidecar container istio-proxy was gone", began)
		e.awaitEvent(e.ns, "BadTermination", "shell-", "exit code 137: its first process ignores its stop signal", began)
		if described := e.kubectl("describe", "replicaset", early.InvolvedObject.Name); !strings.Contains(described, "BadTermination") {
			e.Errorf("kubectl describe does not show the event:\n%s", described)
		}
		var summary []struct {
			Name                                   string
			Terminations, SidecarsGoneEarly, Kills int
			IgnoreSignal                           []string
		}
		log := e.sh("journalctl -u lastout --no-pager")
		e.Log(e.onWorkstation(log, "report", "-f", "-"), e.onWorkstation(log, "report", "--summary", "-f", "-"))
		e.decode(e.onWorkstation(log, "report", "--summary", "-f", "-", "-o", "json"), &summary)
		if len(summary) != 2 || summary[0].Name != "shell" || summary[0].Kills != 1 || !slices.Equal(summary[0].IgnoreSignal, []string{"app"}) ||
			summary[1].Name != "web" || summary[1].Terminations != 1 || summary[1].SidecarsGoneEarly != 1 {
			e.Errorf("the summary is %+v", summary)
		}
		if timeline := e.onWorkstation(log, "report", "-f", "-", e.ns+"/web"); !strings.Contains(timeline, "code 3") {
			e.Errorf("the app's exit code is not in the log:\n%s", timeline)
		}
	})
	e.run("a live workload can be planned", func(e env) {
		for _, what := range [][]string{{"deployment", "web"}, {"pods", "-l", "app=queue"}} {
			plan := e.onWorkstation(e.kubectl(append([]string{"get", "-o", "yaml"}, what...)...), "plan", "-f", "-")
			if e.Log(plan); !strings.Contains(plan, "2      istio-proxy  sidecar") {
				e.Errorf("%v: the proxy does not come second", what)
			}
		}
	})
	e.run("a drop-in enforces", func(e env) {
		e.write("/etc/lastout/config.d/50-enforce.yaml", "mode: enforce\n")
		e.sh("systemctl reload lastout")
		e.wantEnforcing("True", "")
	})
	e.run("the label pauses", func(e env) {
		e.kubectl("label", "node", vm.NodeName, "lastout/paused=true")
		e.wantEnforcing("False", "Paused")
		e.kubectl("label", "node", vm.NodeName, "lastout/paused-")
		e.wantEnforcing("True", "")
	})
	e.run("a kill at a power-off is known while the node is off", func(e env) {
		e.kubectl("delete", "deployment", "shell", "web", "--wait=false")
		e.powerOff("systemctl poweroff")
		e.waitOff()
		e.wantCount(1, "term", "queue/app")
		e.wantCount(0, "exit", "queue/app")
		event := e.awaitEvent(e.ns, "BadTermination", "queue", "Pod queue-0 (trigger node): the app container app was killed", began)
		if event.InvolvedObject.Kind != "StatefulSet" || !strings.Contains(event.Message, "exit code 137") {
			e.Errorf("the event is about %+v, and says %q", event.InvolvedObject, event.Message)
		}
		e.awaitEvent("default", "OrderedShutdown", vm.NodeName, "1 had a container killed", began)
	})
}

// wantEnforcing waits for the node's condition, with a reason that begins with this text.
func (e env) wantEnforcing(status corev1.ConditionStatus, reason string) {
	e.Helper()
	began := time.Now()
	e.eventually("LastoutEnforcing to be "+string(status), func() error {
		var node corev1.Node
		e.decode(e.kubectl("get", "node", vm.NodeName, "-o", "json"), &node)
		return unless(slices.ContainsFunc(node.Status.Conditions, func(c corev1.NodeCondition) bool {
			return c.Type == "LastoutEnforcing" && c.Status == status && strings.HasPrefix(c.Reason, reason)
		}), "the conditions are %+v", node.Status.Conditions)
	})
	e.Logf("LastoutEnforcing was %s after %s", status, time.Since(began).Round(100*time.Millisecond))
}

// onWorkstation runs the command line on this host, with no daemon and no config.
func (e env) onWorkstation(input string, args ...string) string {
	e.Helper()
	binary, err := filepath.Abs(built(e, "bin/linux-amd64/lastout"))
	e.must(err)
	cmd := exec.Command(binary, args...)
	cmd.Stdin, cmd.Env = strings.NewReader(input), []string{"LASTOUT_CONFIG=/dev/null"}
	out, err := cmd.CombinedOutput()
	if err != nil {
		e.Fatalf("lastout %q: %v\n%s", args, err, out)
	}
	return string(out)
}
