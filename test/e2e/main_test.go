//go:build e2e

package e2e

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/lastout/lastout/test/e2e/internal/vm"
)

var (
	full      = os.Getenv("LASTOUT_E2E_FULL") == "1"
	onlyStock = os.Getenv("LASTOUT_E2E_STOCK") == "1"
	keep      = os.Getenv("LASTOUT_E2E_KEEP") == "1"
)

// shared is the machine that tests use one after another, because a boot costs more than most scenarios. Tests run
// in the order of their files' names, which keeps those that need the gate together.
var shared struct {
	machine   *vm.Machine
	options   vm.Options
	installed string // the package on the node, as a path of this host; empty on a stock node
	gate      bool
	kept      bool
	crowded   bool // the last test had crowd pods or more, or spoiled the node
	tests     int
	undo      []string // scripts that take back the last test's changes, run once the node is next on
}

// crowd is how many pods slow the next test down by more than a new machine takes, while the node collects their remains.
const crowd = 6

func TestMain(m *testing.M) {
	code := m.Run()
	if shared.machine != nil && !shared.kept {
		if err := shared.machine.Down(); err != nil {
			fmt.Fprintln(os.Stderr, err)
			code = 1
		}
	}
	os.Exit(code)
}

// env is one test's view of the machine, with a namespace of its own.
type env struct {
	testing.TB
	node  *vm.Machine
	ns    string
	story *story

	stock  bool // lastout is not installed
	broken bool // lastout is out of action on purpose
}

const (
	gateOff = false
	gateOn  = true
)

// long skips the test unless the full tier was asked for.
func long(t *testing.T) {
	t.Helper()
	if !full {
		t.Skip("runs with LASTOUT_E2E_FULL=1")
	}
}

// site is the node that a test asks for.
type site struct {
	options vm.Options
	stock   bool
	deb     string // the package to install, if not the one under test
	gate    bool
}

// setup returns a Ready node that runs no pods, with lastout installed and unconfigured.
func setup(t testing.TB, gate bool) env { return setupOn(t, site{gate: gate}) }

func setupOn(t testing.TB, s site) env {
	if shared.kept {
		t.Skip("the machine is kept as an earlier failure left it")
	}
	began := time.Now()
	e := env{TB: t, node: shared.machine, ns: namespaceFor(t), story: new(story), stock: s.stock || onlyStock}
	if !e.stock && s.deb == "" {
		s.deb = debUnderTest(t)
	}
	if e.node != nil && (shared.options != s.options || shared.crowded) {
		e.discard()
	}
	fresh := shared.machine == nil
	if fresh {
		var err error
		e.node, err = vm.Up(s.options)
		e.must(err)
		shared.machine, shared.options, shared.installed, shared.gate, shared.undo = e.node, s.options, "", gateOff, nil
	}
	t.Cleanup(e.finish)
	if !fresh {
		e.reset()
	}
	if shared.installed != "" && shared.installed != s.deb {
		e.purge()
		e.wantDirect()
	}
	if !e.stock && shared.installed == "" {
		e.install(s.deb)
	}
	if s.gate != shared.gate {
		e.setGate(s.gate)
	}
	e.waitEnforced()
	e.must(e.node.API(http.MethodPost, "/api/v1/namespaces", corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: e.ns}}, nil))
	e.eventually("the default service account", func() error { return e.get("serviceaccounts/default", nil) })
	t.Logf("set up in %s", time.Since(began).Round(time.Second))
	return e
}

// namespaceFor returns a new name that resembles the test's.
func namespaceFor(t testing.TB) string {
	shared.tests++
	name := regexp.MustCompile(`[^a-z0-9]+`).ReplaceAllString(strings.ToLower(strings.TrimPrefix(t.Name(), "Test")), "-")
	return fmt.Sprintf("%.40s-%d", name, shared.tests)
}

// reset takes back what the previous test did on the node.
func (e env) reset() {
	if !e.node.On() {
		e.must(e.node.Boot())
	}
	e.undo()
	e.sh(`for dir in /e2e/state/*/*/*/; do [ ! -d "$dir" ] || { : >"$dir/quit"; : >"$dir/release"; }; done`)
	e.must(e.node.WaitReady())
	e.waitNoContainers()
}

// undo runs the scripts that the last test gave to later.
func (e env) undo() {
	if len(shared.undo) == 0 {
		return
	}
	kubelet := e.kubeletPID()
	for _, script := range shared.undo {
		e.sh(script)
	}
	shared.undo = nil
	if e.kubeletPID() != kubelet {
		e.waitKubeletStarted()
	}
}

// later schedules a script that undoes a change before the next test.
func (e env) later(script string) { shared.undo = append([]string{script}, shared.undo...) }

func (e env) discard() {
	shared.machine = nil
	e.must(e.node.Down())
}

func (e env) finish() {
	shared.crowded = len(e.story.pods) >= crowd || e.story.spoilsNode
	e.must(e.node.StartAPI())
	if e.Failed() && e.story.lastBoot != nil {
		e.Logf("before the reboot the containers recorded:\n%s", e.story.lastBoot)
	}
	if e.Failed() || onlyStock {
		e.Logf("the containers recorded:\n%s", e.record())
	}
	// On a stock node failures are the expected result, and not worth a boot each.
	if !e.Failed() || onlyStock && !keep {
		e.deleteAll()
		return
	}
	e.saveLogs()
	if !keep {
		e.discard() // its state is unknown, and one failure should not cause the next
		return
	}
	shared.kept = true
	e.must(e.node.Keep())
	e.Logf("the machine is still up, with namespace %s; see go run -tags e2e ./test/e2e/node", e.ns)
}

func (e env) saveLogs() {
	dir := filepath.Join(vm.CacheDir(), "failures", time.Now().UTC().Format("20060102-150405-")+e.ns)
	if err := e.node.Save(dir); err != nil {
		e.Logf("not all logs were saved: %v", err)
	}
	e.Logf("journals, status, records and consoles are in %s", dir)
}

// run runs a subtest on the same node and namespace. It is not for benchmarks.
func (e env) run(name string, test func(env)) {
	e.TB.(*testing.T).Run(name, func(t *testing.T) {
		sub := e
		sub.TB = t
		test(sub)
	})
}

func (e env) must(err error) {
	e.Helper()
	if err != nil {
		e.Fatal(err)
	}
}

// sh runs a script on the node.
func (e env) sh(script string) string {
	e.Helper()
	out, err := e.node.Run(script)
	e.must(err)
	return strings.TrimSpace(out)
}

// patience is how long to wait for something that has no deadline of its own.
const patience = 2 * time.Minute

func (e env) eventually(what string, check func() error) {
	e.Helper()
	e.within(patience, what, check)
}

// within waits until check returns nil.
func (e env) within(limit time.Duration, what string, check func() error) {
	e.Helper()
	for end := time.Now().Add(limit); ; time.Sleep(200 * time.Millisecond) {
		err := check()
		if err == nil {
			return
		}
		if time.Now().After(end) {
			e.Fatalf("waited %s for %s: %v", limit, what, err)
		}
	}
}

// allow waits for something that need not happen, and leaves the verdict to a later check.
func (e env) allow(limit time.Duration, happened func() bool) {
	for end := time.Now().Add(limit); !happened() && time.Now().Before(end); {
		time.Sleep(500 * time.Millisecond)
	}
}

// unless returns the described error unless ok.
func unless(ok bool, format string, args ...any) error {
	if ok {
		return nil
	}
	return fmt.Errorf(format, args...)
}

// waitNoContainers waits until no container or sandbox runs on the node.
func (e env) waitNoContainers() {
	e.Helper()
	e.eventually("all containers to end", func() error {
		left := e.sh(`cd /sys/fs/cgroup; shopt -s nullglob; echo kubepods.slice/{*,*/*}/cri-containerd-*`)
		if left != "" {
			time.Sleep(time.Second) // asking takes the node's time
		}
		return unless(left == "", "still running: %s", left)
	})
}

// powerOff marks the time and asks for a shutdown. The command runs detached because it ends the connection.
func (e env) powerOff(command string) {
	e.Helper()
	e.sh(e.markScript("begin") + "; setsid " + command + " </dev/null &>/dev/null &")
}

func (e env) waitOff() {
	e.Helper()
	e.must(e.node.WaitOff(4 * time.Minute))
}

func (e env) boot() {
	e.Helper()
	if e.story.lastBoot == nil {
		e.story.lastBoot = e.record()
	}
	e.must(e.node.Boot())
	e.must(e.node.WaitReady())
}
