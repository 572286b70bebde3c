//go:build e2e

package e2e

import (
	"encoding/json"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/lastout/lastout/daemon/control"
)

const (
	configPath = "/etc/lastout/config.yaml"
	debPath    = "/root/lastout.deb"

	// Only the daemon: a stopped or killed control process would be a different fault.
	killDaemon   = "systemctl kill --kill-who=main -s KILL lastout"
	freezeDaemon = "systemctl kill --kill-who=main -s STOP lastout"
)

func debUnderTest(t testing.TB) string {
	if path := os.Getenv("LASTOUT_E2E_DEB"); path != "" {
		return path
	}
	paths, err := filepath.Glob("../../dist/lastout_*_amd64.deb")
	if err != nil {
		t.Fatal(err)
	}
	var newest string
	var built time.Time
	for _, path := range paths {
		info, err := os.Stat(path)
		if err != nil {
			t.Fatal(err)
		}
		if info.ModTime().After(built) {
			newest, built = path, info.ModTime()
		}
	}
	if newest == "" {
		t.Fatal("dist has no package: run make packages, or set LASTOUT_E2E_DEB")
	}
	return newest
}

// built returns the one file that matches a pattern below the checkout.
func built(t testing.TB, pattern string) string {
	t.Helper()
	paths, err := filepath.Glob(filepath.Join("../..", pattern))
	if len(paths) != 1 {
		t.Fatalf("%d files match %s (error: %v): make e2e and make e2e-full build what their tests need", len(paths), pattern, err)
	}
	return paths[0]
}

func (e env) install(deb string) {
	e.Helper()
	e.must(e.node.Push(deb, debPath))
	e.sh("dpkg -i " + debPath + "; cp -aT /etc/lastout /root/lastout.etc")
	shared.installed = deb
}

// purge makes a stock node. Stopping the daemon would not: its drop-ins change how systemd and logind shut down.
func (e env) purge() {
	e.Helper()
	e.sh("dpkg --purge lastout")
	shared.installed, shared.gate = "", gateOff
	e.endLeftoverBypass()
}

// endLeftoverBypass restarts a kubelet that a removal has left on the bypass.
func (e env) endLeftoverBypass() {
	e.Helper()
	const leftover = "compgen -G '/run/systemd/system/lastout-leftover*' || systemctl list-units --plain --no-legend 'lastout-leftover*'"
	if e.sh(leftover) == "" {
		return
	}
	e.restartKubelet()
	e.eventually("the leftover bypass to go", func() error {
		left := e.sh(leftover)
		return unless(left == "", "still there: %s", left)
	})
}

func (e env) restartKubelet() {
	e.Helper()
	e.sh("systemctl restart kubelet")
	e.waitKubeletStarted()
}

// waitKubeletStarted waits until a restarted kubelet has sent its first status, and the node is Ready. Until then the
// Ready in the API is the old kubelet's. The first status is NotReady if it comes before the runtime's first answer.
func (e env) waitKubeletStarted() {
	e.Helper()
	e.eventually("the kubelet to register the node", func() error {
		_, err := e.node.Run(`journalctl -q _SYSTEMD_INVOCATION_ID=$(systemctl show -P InvocationID kubelet) -g 'Successfully registered node'`)
		// The status follows that line at once. Nothing in the API marks it if the node stays Ready.
		time.Sleep(time.Second)
		return err
	})
	e.must(e.node.WaitReady())
}

// product runs a script that needs lastout, and does nothing on a stock node.
func (e env) product(script string) {
	e.Helper()
	if !e.stock {
		e.sh(script)
	}
}

func (e env) needProduct() {
	e.Helper()
	if e.stock {
		e.Skip("has no meaning without lastout")
	}
}

func (e env) setGate(on bool) {
	e.Helper()
	if on {
		e.product("lastout gate enable")
	} else {
		e.product("lastout gate disable")
	}
	shared.gate = on && !e.stock
	e.waitKubeletStarted()
}

const restoreConfig = "rm -f " + configPath + "; cp -a /root/lastout.etc/. /etc/lastout/"

// configure replaces the config for this test. It restarts the daemon, which unlike a reload says when it is done.
func (e env) configure(config string) {
	e.Helper()
	if e.stock {
		return
	}
	e.later(restoreConfig + "; " + restartDaemon)
	e.write(configPath, config)
	e.sh(restartDaemon)
	e.waitEnforced()
}

// reload replaces the config of the running daemon for this test. It returns before the daemon has read it.
func (e env) reload(config string) {
	e.Helper()
	e.later(restoreConfig + "; " + restartDaemon)
	e.write(configPath, config)
	e.sh("systemctl reload lastout")
}

// restartDaemon also clears the start counter, so that the tests' own restarts do not add up to the start limit.
const restartDaemon = "systemctl reset-failed lastout; systemctl restart lastout"

func (e env) write(path, content string) {
	e.Helper()
	e.must(e.node.Write(path, strings.NewReader(content), 0o644))
}

type enforcement struct {
	Enforced bool
	Detail   string
}

type problem struct{ Code, Message, Remedy string }

// status is the part of lastout status that the tests rely on.
type status struct {
	Version, Mode                             string
	NodeShutdown, PodDeletion, SidecarUpgrade enforcement
	Lock                                      struct {
		Held                          bool
		GrantedSeconds, NeededSeconds float64
	}
	Gate     struct{ State string }
	Pods     struct{ Total int }
	Problems []problem
}

// has says whether a problem with this code mentions the text in its message or remedy.
func (s status) has(code, text string) bool {
	return slices.ContainsFunc(s.Problems, func(p problem) bool {
		return p.Code == code && strings.Contains(p.Message+" "+p.Remedy, text)
	})
}

func (e env) status() (s status) {
	e.Helper()
	e.waitStatus("a status", func(got status) bool {
		s = got
		return true
	})
	return s
}

// waitStatus waits until lastout status satisfies ok. On a stock node it returns at once.
func (e env) waitStatus(what string, ok func(status) bool) {
	e.Helper()
	if e.stock {
		return
	}
	e.eventually(what, func() error {
		out, err := e.node.Run("timeout 30 lastout status -o json || true")
		var s status
		if err == nil {
			err = json.Unmarshal([]byte(out), &s)
		}
		if err == nil && ok(s) {
			return nil
		}
		time.Sleep(time.Second) // asking takes the node's time
		return unless(false, "status: %s (error: %v)", out, err)
	})
}

func (e env) waitEnforced() {
	e.Helper()
	e.waitStatus("order to be enforced", func(s status) bool {
		return s.NodeShutdown.Enforced && s.Lock.Held && s.PodDeletion.Enforced == shared.gate
	})
}

// reports returns what "lastout report" has for a pod or workload, given as NAMESPACE/NAME.
func (e env) reports(name string) []control.Termination {
	e.Helper()
	var reports []control.Termination
	e.decode(e.sh("lastout report -o json "+name), &reports)
	return reports
}

func (e env) onlyReport(name string) control.Termination {
	e.Helper()
	reports := e.reports(name)
	if len(reports) != 1 {
		e.Fatalf("%s has %d reports, want 1: %+v", name, len(reports), reports)
	}
	return reports[0]
}

// kubeletShutdown turns the kubelet's own graceful node shutdown on for this test.
func (e env) kubeletShutdown() {
	e.Helper()
	e.later(`sed -i /^shutdownGracePeriod/d /var/lib/kubelet/config.yaml
		rm -f /etc/systemd/logind.conf.d/99-kubelet.conf; systemctl restart kubelet`)
	e.sh(`printf '%s\n' 'shutdownGracePeriod: 60s' 'shutdownGracePeriodCriticalPods: 10s' >>/var/lib/kubelet/config.yaml`)
	e.restartKubelet()
	e.waitKubeletLock()
}

func (e env) waitKubeletLock() {
	e.Helper()
	e.eventually("the kubelet's lock", func() error {
		locks := e.sh("systemd-inhibit --list")
		return unless(strings.Contains(locks, "kubelet"), "locks: %s", locks)
	})
}

// logindDelay sets InhibitDelayMaxSec from a drop-in for this test, as another package or an administrator would.
func (e env) logindDelay(path, delay string) {
	e.Helper()
	const reload = "systemctl kill --kill-who=main -s HUP systemd-logind"
	again := ""
	if !e.stock {
		again = "; " + restartDaemon
	}
	e.later("rm -f " + path + "; " + reload + again)
	e.write(path, "[Login]\nInhibitDelayMaxSec="+delay+"\n")
	e.sh(reload + again)
}
