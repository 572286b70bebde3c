package sim

import (
	"context"
	"fmt"
	"net/http"
	"os"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/lastout/lastout/daemon/control"
	fake "github.com/lastout/lastout/internal/fakeruntime"
	"github.com/lastout/lastout/test/internal/kit"
)

func TestSimulation(t *testing.T) {
	first, runs := number(t, "LASTOUT_SIM_SEED", 1), number(t, "LASTOUT_SIM_RUNS", 100)
	for seed := first; seed < first+runs; seed++ {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			t.Parallel()
			if simulate(t, newScenario(seed)); t.Failed() {
				t.Logf("seed %d failed. Repeat it with:\nLASTOUT_SIM_SEED=%d LASTOUT_SIM_RUNS=1 go test -count=20 -failfast -run Simulation ./test/sim", seed, seed)
			}
		})
	}
}

func number(t *testing.T, name string, fallback uint64) uint64 {
	if os.Getenv(name) == "" {
		return fallback
	}
	n, err := strconv.ParseUint(os.Getenv(name), 10, 32)
	if err != nil {
		t.Fatalf("%s must be a whole number: %v", name, err)
	}
	return n
}

// run is a scenario on a node.
type run struct {
	scenario
	*kit.Node
	t    *testing.T
	ctx  context.Context // ends with the scenario
	zero time.Time
	log  logBuffer

	supervisor chan struct{} // holds a value while the daemon is being stopped or started
	failing    atomic.Bool
	fuse       atomic.Int64 // actions left until blown closes
	blown      chan struct{}
	withdrawn  chan struct{}
	unfinished atomic.Int64 // what the kubelet has begun and not ended

	// released is when the machine was let go, or else never.
	released time.Duration
	events   []fake.Event
	report   control.NodeReport
}

func simulate(t *testing.T, sc scenario) {
	dir := t.TempDir()
	synctest.Test(t, func(t *testing.T) {
		ctx, cancel := context.WithCancel(t.Context())
		r := &run{
			scenario: sc, t: t, ctx: ctx, released: never,
			supervisor: make(chan struct{}, 1), blown: make(chan struct{}), withdrawn: make(chan struct{}),
		}
		r.Node = kit.New(kit.Options{
			Dir: dir, Gate: sc.gate, Log: &r.log,
			Config:  fmt.Sprintf("node: {grace: %v, evict: %t}", sc.budget, sc.power == evicting),
			Runtime: fake.Options{Flavor: sc.flavor, ReportDelay: sc.reportDelay, Before: r.before},
		})
		r.boot()
		var actors sync.WaitGroup
		for _, p := range sc.pods {
			actors.Go(func() { r.setOff(p) })
		}
		for _, f := range sc.faults {
			actors.Go(func() { r.inject(f) })
		}
		if r.powerOff(); r.released == never {
			r.awaitCalm()
		}
		r.events = r.Runtime.Events()
		r.judgeCalm()
		cancel()
		r.Kubelet.Stop()
		actors.Wait()
		if sc.power == bypassed {
			r.Start()
		}
		r.report, _ = kit.Control[control.NodeReport](r.Node, http.MethodGet, "/v1/report/node") // judge notices a missing one
		r.judge()
		r.Close()
		if strings.Contains(r.log.String(), fake.Secret) {
			t.Error("an environment value is in the log")
		}
		if t.Failed() {
			t.Logf("times count from %s\n%v%s%s", r.zero.Format("05.000"), sc, r.record(), r.log.String())
		}
	})
}

func (r *run) boot() {
	for _, p := range r.pods {
		if uid := r.Add(p.manifest()); p.refused {
			r.API.RefuseEviction(uid)
		}
	}
	r.Machine.SetKubeletLock(r.power == kubeletLock)
	if r.power == sharedUnit {
		r.Machine.ShareUnit()
	}
	r.Start()
	time.Sleep(3 * s)
	r.zero = time.Now()
}

func (r *run) sleep(d time.Duration) bool {
	select {
	case <-time.After(d):
		return true
	case <-r.ctx.Done():
		return false
	}
}

func (r *run) await(done <-chan struct{}) {
	r.unfinished.Add(1)
	select {
	case <-done:
		r.unfinished.Add(-1)
	case <-r.ctx.Done():
	}
}

func (r *run) setOff(p *pod) {
	if !r.sleep(p.at) {
		return
	}
	switch p.trigger {
	case deletion:
		r.await(r.Delete(p.uid(), 0))
	case eviction:
		r.await(r.Kubelet.Kill(p.uid(), p.grace))
	case liveness:
		r.unfinished.Add(1)
		_ = r.Kubelet.KillContainer(p.uid(), p.victim.Name) // the record shows what came of it
		r.unfinished.Add(-1)
	case essential:
		r.Runtime.Exit(r.Runtime.ID(p.uid(), p.tiers[0][0].Name), 1)
	case jobDone:
		for _, c := range p.tiers[0] {
			r.Runtime.Exit(r.Runtime.ID(p.uid(), c.Name), 0)
		}
	}
}

// powerOff returns when the machine has been let go, or the shutdown withdrawn.
func (r *run) powerOff() {
	if r.power == staysOn {
		return
	}
	r.sleep(r.powerAt)
	if r.power == bypassed {
		r.supervisor <- struct{}{}
		r.powerAt = time.Since(r.zero)
		r.Machine.StopUnits()
		r.Stop()
		r.released = time.Since(r.zero)
		return
	}
	gone := r.PowerOff()
	if r.power == kubeletLock {
		var stopped []<-chan struct{}
		for _, p := range r.pods {
			stopped = append(stopped, r.Kubelet.Kill(p.uid(), p.grace))
		}
		// The kubelet gives up its lock when its own time is over, too.
		limit, cancel := context.WithTimeout(r.ctx, 40*s)
		defer cancel()
		for _, done := range stopped {
			select {
			case <-done:
			case <-limit.Done():
			}
		}
		r.Machine.SetKubeletLock(false)
	}
	select {
	case <-gone:
		r.released = time.Since(r.zero)
	case <-r.withdrawn:
	}
}

// awaitCalm returns when the faults are over and nothing has happened for longer
// than any grace, or when it is clear that something is stuck.
func (r *run) awaitCalm() {
	for range 100 {
		time.Sleep(3 * s)
		events := r.Runtime.Events()
		quiet := time.Since(events[len(events)-1].At)
		if r.unfinished.Load() == 0 && (quiet > 26*s || quiet > 4*s && r.allExited(events)) && time.Since(r.zero) > r.faultsEnd()+5*s {
			return
		}
	}
}

func (r *run) allExited(events []fake.Event) bool {
	running := 0
	for _, e := range events {
		running += map[fake.Kind]int{fake.Start: 1, fake.Exit: -1}[e.Kind]
	}
	return running == 0
}

func (r *run) faultsEnd() time.Duration {
	end := 5 * s
	for _, f := range r.faults {
		if f.kind == cancelled {
			f.at += r.powerAt + 30*s // a wave may still wait for volumes
		}
		end = max(end, f.at+f.lasts)
	}
	return end
}

func (r *run) record() string {
	var b strings.Builder
	for _, e := range r.events {
		if e.Kind != fake.Start {
			fmt.Fprintf(&b, "%8v %s/%s %s\n", e.At.Sub(r.zero), e.Pod, e.Container, e.Kind)
		}
	}
	return b.String()
}

type logBuffer struct {
	mu   sync.Mutex
	text strings.Builder // guarded by mu
}

func (b *logBuffer) Write(p []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.text.Write(p)
}

func (b *logBuffer) String() string {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.text.String()
}
