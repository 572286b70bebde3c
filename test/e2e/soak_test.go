//go:build e2e

package e2e

import (
	"context"
	"fmt"
	"math/rand/v2"
	"net/http"
	"os"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/lastout/lastout/test/e2e/internal/vm"
)

const (
	soakBatch = 10
	// soakGrace is far more than any container here takes, so one that does not exit by itself was killed early.
	soakGrace = 120
	// daemonKillPace stays below the unit's start limit, beyond which the bypass takes over by design.
	daemonKillPace = 30 * time.Second
)

// soak deletes pods in batches, and kills a part of the node while each batch drains.
type soak struct {
	env
	random       *rand.Rand
	deck         []string // the units yet to be killed in this round, so that each has its turn
	daemonKilled time.Time

	// excused is set while the last batch's faults are ones that can take a stock node NotReady too.
	excused atomic.Bool
	// Only the watcher of readiness uses these until it has stopped.
	notReady, notReadyAsStock time.Duration

	kills                                                   map[string]int
	deleted, outOfOrder, killedEarly, stuck, logindRestarts int
	features                                                featureCounts
}

// TestSoak deletes 60 pods, or LASTOUT_SOAK_PODS, with lastout and on a stock node. Both have the same kills, but for
// those of the daemon. Ten pods take two to three minutes on each side. LASTOUT_SOAK_SEED repeats an earlier run's choices.
func TestSoak(t *testing.T) {
	long(t)
	total, seed := number(t, "LASTOUT_SOAK_PODS", 60), number(t, "LASTOUT_SOAK_SEED", rand.IntN(1e9))
	t.Logf("LASTOUT_SOAK_PODS=%d LASTOUT_SOAK_SEED=%d", total, seed)
	side := func(name string, on site) {
		t.Run(name, func(t *testing.T) {
			(&soak{env: setupOn(t, on), random: rand.New(rand.NewPCG(uint64(seed), 0)), kills: map[string]int{}}).run(total)
		})
	}
	if !onlyStock {
		side("lastout", site{gate: gateOn})
	}
	side("stock", site{stock: true})
}

func (s *soak) run(total int) {
	s.pushProgram("standin")
	s.product("systemctl reset-failed lastout") // earlier tests' starts count towards the limit
	defer s.judge()
	defer s.watchReadiness()()

	// A restart resets the daemon's figures, so it is spared in the last third, and they are compared across that.
	batches := (total + soakBatch - 1) / soakBatch
	spared := batches - max(1, batches/3)
	var before page
	var pid string
	for i := range batches {
		if i == spared && !s.stock {
			s.waitNoContainers()
			time.Sleep(settle)
			before, pid = s.metrics(), s.daemonPID()
		}
		s.batch(i, min(soakBatch, total-s.deleted), s.victims(i >= spared))
	}

	s.waitNoContainers()
	if s.stock {
		return
	}
	s.wantStatusFits()
	s.show("systemd-inhibit --list | grep lastout")
	if now := s.daemonPID(); now != pid {
		s.Fatalf("the daemon restarted although it was spared: pid %s, was %s", now, pid)
	}
	s.wantNoLeak(before)
}

func number(t *testing.T, variable string, fallback int) int {
	text := os.Getenv(variable)
	if text == "" {
		return fallback
	}
	n, err := strconv.Atoi(text)
	if err != nil || n < 1 {
		t.Fatalf("%s is %q, want a number above 0", variable, text)
	}
	return n
}

func (s *soak) daemonPID() string { return s.sh("systemctl show -P MainPID lastout") }

// victims draws one or two units.
func (s *soak) victims(spareDaemon bool) []string {
	var units []string
	for want := 1 + s.random.IntN(2); len(units) < want; s.deck = s.deck[1:] {
		if len(s.deck) == 0 {
			s.deck = []string{"lastout", "lastout", "kubelet", "containerd", "dbus", "systemd-logind"}
			s.random.Shuffle(len(s.deck), func(i, j int) { s.deck[i], s.deck[j] = s.deck[j], s.deck[i] })
		}
		if unit := s.deck[0]; !slices.Contains(units, unit) && (unit != "lastout" || !spareDaemon) {
			units = append(units, unit)
		}
	}
	return units
}

// lastContainerdAbsence prints how long containerd took to come back from its last kill. Most of that time goes into
// cleaning up after the containers that ended meanwhile.
const lastContainerdAbsence = `journalctl -q -o short-unix -u containerd | awk '
	/Main process exited/ { killed = $1; ended = 0 }
	/cleaning leaked shim/ { ended++ }
	/successfully booted/ { back = $1 }
	END { printf "containerd was away for %.0f s, and cleaned up after %d containers", back - killed, ended }'`

func (s *soak) dawdle() { time.Sleep(time.Duration(s.random.IntN(2000)) * time.Millisecond) }

func (s *soak) batch(index, size int, victims []string) {
	began := time.Now()
	// Every other app drains until the faults are over. The rest meet them at any point of their stop.
	var names, held []string
	pods := numbered(fmt.Sprint("batch", index), size, func(name string) *pod {
		app := fmt.Sprintf("drain=%.1f", 0.5+3*s.random.Float64())
		if names = append(names, name); len(names)%2 == 1 {
			app, held = app+" hold", append(held, name+"/app")
		}
		return s.pod(name).with("app", app).istio("drain=0.3").grace(soakGrace)
	})
	features := s.newFeatures(index)
	s.start(append(pods, features.upgraded)...)
	s.must(s.node.WaitReady())
	if slices.Contains(victims, "lastout") {
		time.Sleep(time.Until(s.daemonKilled.Add(daemonKillPace)))
	}

	s.excused.Store(slices.Contains(victims, "kubelet") || slices.Contains(victims, "containerd"))
	deleted := time.Now()
	s.delete(names...)
	s.beginFeatures(features)
	s.await("term", held[0])
	for _, unit := range victims {
		s.dawdle()
		s.kill(unit)
	}
	s.dawdle()
	s.cue("release", held...)
	left := func() int {
		return len(slices.DeleteFunc(s.pods(""), func(p corev1.Pod) bool { return !slices.Contains(names, p.Name) }))
	}
	s.allow((soakGrace+30)*time.Second-time.Since(deleted), func() bool { return left() == 0 })
	s.deleted += size
	s.Logf("batch %d: killed %v; %s, of which %s to stop", index, victims, time.Since(began).Round(time.Second), time.Since(deleted).Round(time.Second))
	if s.stuck = left(); s.stuck > 0 {
		s.Fatalf("pods are stuck past their grace:\n%s", s.kubectl("get", "pods", "-o", "wide"))
	}
	if slices.Contains(victims, "containerd") {
		s.Log(s.sh(lastContainerdAbsence))
	}
	s.tally(names, victims)
	s.tallyFeatures(features, victims)
	if slices.Contains(victims, "dbus") {
		s.bringLogindBack()
	}
	s.waitEnforced()
}

func (s *soak) kill(unit string) {
	if unit == "lastout" && s.stock {
		return
	}
	script := s.markScript("kill-"+unit) + "; systemctl kill --kill-who=main -s KILL " + unit
	if _, err := s.node.Run(script); err != nil {
		s.Logf("%s was not killed, as happens when it went down with the unit before it: %v", unit, err)
		return
	}
	if s.kills[unit]++; unit == "lastout" {
		s.daemonKilled = time.Now()
	}
}

// bringLogindBack does what an operator has to on a stock node too: logind may stay off a bus that has restarted.
func (s *soak) bringLogindBack() {
	var owned string
	s.eventually("the bus", func() (err error) {
		owned, err = s.node.Run("busctl call org.freedesktop.DBus /org/freedesktop/DBus org.freedesktop.DBus NameHasOwner s org.freedesktop.login1")
		return err
	})
	if owned != "b true\n" {
		s.Log("logind stayed off the restarted bus, so it is restarted")
		s.sh("systemctl reset-failed systemd-logind; systemctl restart systemd-logind")
		s.logindRestarts++
	}
}

// tally does not count signals: a runtime that has restarted sends another, on a stock node too.
func (s *soak) tally(pods, victims []string) {
	seen := s.record()
	for _, pod := range pods {
		app, sidecar := pod+"/app", pod+"/istio-proxy"
		var faults []string
		for _, name := range []string{app, sidecar} {
			if len(seen.Of(name, "exit")) == 0 {
				s.killedEarly++
				faults = append(faults, name+" was killed before its deadline")
			}
		}
		life, signals := seen.Of(app), seen.Of(sidecar, "term")
		if len(signals) > 0 && signals[0].At < life[len(life)-1].At {
			s.outOfOrder++
			faults = append(faults, "the sidecar was signalled before the app ended")
		}
		if len(faults) > 0 && !s.stock {
			s.Errorf("with %v killed: %q\n%s%s%s", victims, faults, life, seen.Of(sidecar), seen.Of("test"))
			report, err := s.node.Run("lastout report " + s.ns + "/" + pod)
			s.Logf("lastout's report (error: %v):\n%s", err, report)
		}
	}
}

// watchReadiness adds up the time for which the node is not Ready, until the result is called.
func (s *soak) watchReadiness() (stop func()) {
	ctx, cancel := context.WithCancel(context.Background())
	var watcher sync.WaitGroup
	watcher.Go(func() {
		var said string
		for last := time.Now(); ctx.Err() == nil; {
			time.Sleep(500 * time.Millisecond)
			var node corev1.Node
			if err := s.node.API(http.MethodGet, "/api/v1/nodes/"+vm.NodeName, nil, &node); err != nil {
				s.Logf("the node's readiness is unknown: %v", err)
			}
			for _, c := range node.Status.Conditions {
				if c.Type != corev1.NodeReady || c.Status == corev1.ConditionTrue {
					continue
				}
				if s.excused.Load() {
					s.notReadyAsStock += time.Since(last)
				} else {
					s.notReady += time.Since(last)
				}
				if message := c.LastTransitionTime.String() + ": " + c.Message; message != said {
					said = message
					s.Log("NotReady since", message)
				}
			}
			last = time.Now()
		}
	})
	return func() {
		cancel()
		watcher.Wait()
	}
}

func (s *soak) judge() {
	s.Logf("%d pods deleted; killed %v; logind restarted by hand %d times\n"+
		"order violations: %d\ncontainers killed before their deadline: %d\nstuck pods: %d\n"+
		"NotReady: %.1f s, and %.1f s after a kill of the kubelet or containerd",
		s.deleted, s.kills, s.logindRestarts, s.outOfOrder, s.killedEarly, s.stuck, s.notReady.Seconds(), s.notReadyAsStock.Seconds())
	s.Log(s.features)
	if s.stock && s.outOfOrder == 0 {
		s.Error("a stock node kept the order too, so the soak shows no improvement")
	}
	if s.notReady > 0 && !s.stock {
		s.Error("the node was NotReady when a stock node would have been Ready")
	}
}

// wantNoLeak allows for calls in flight and an uncollected heap, but not for a goroutine or descriptor for each pod.
func (s *soak) wantNoLeak(before page) {
	for _, figure := range []struct {
		metric string
		margin float64
	}{
		{"go_goroutines", 8},
		{"process_open_fds", 4},
		{"process_resident_memory_bytes", 12 << 20},
	} {
		was := before.sum(figure.metric)
		s.within(time.Minute, figure.metric+" to come back", func() error {
			time.Sleep(time.Second) // asking takes the node's time
			now := s.metrics().sum(figure.metric)
			err := unless(was > 0 && now <= was+figure.margin, "it is %.0f, and was %.0f", now, was)
			if err == nil {
				s.Logf("%s: %.0f, was %.0f", figure.metric, now, was)
			}
			return err
		})
	}
}
