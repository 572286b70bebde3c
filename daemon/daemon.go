// Package daemon wires lastout's parts together and carries out what package
// shutdown decides. [Serve] runs it on a real node; [Run] takes the node as
// arguments, so that the whole daemon can also run on fakes and on fake time.
package daemon

import (
	"context"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/lastout/lastout/cri"
	"github.com/lastout/lastout/cri/gate"
	"github.com/lastout/lastout/daemon/control"
	"github.com/lastout/lastout/daemon/health"
	"github.com/lastout/lastout/daemon/internal/ledger"
	"github.com/lastout/lastout/daemon/internal/metrics"
	"github.com/lastout/lastout/daemon/internal/podcache"
	"github.com/lastout/lastout/daemon/internal/runner"
	"github.com/lastout/lastout/daemon/internal/store"
	"github.com/lastout/lastout/oom"
	"github.com/lastout/lastout/shutdown"
)

const (
	specsName = "specs"
	// lookWait bounds a question to the runtime, logind or systemd that something
	// more urgent is waiting behind.
	lookWait = time.Second
)

type daemon struct {
	Parts
	// life outlasts Run's context by a node shutdown.
	life    context.Context
	wg      sync.WaitGroup
	started time.Time

	run, state *store.Dir
	runtime    *cri.Client
	gate       *gate.Gate
	pods       *podcache.Cache
	stops      *runner.Runner
	ledger     *ledger.Ledger
	history    *history
	recipes    recipes
	scores     *oom.Keeper
	capacity   int64
	metrics    *metrics.Metrics
	nodeSaver  *store.Saver

	// stopping closes when systemd has stopped us because the system is going down.
	stopping chan struct{}
	// survey asks for the host's facts to be gathered again.
	survey chan struct{}
	opaque atomic.Int64

	settings atomic.Pointer[settings]
	changing sync.Mutex // serializes changes to settings, and to the lock's wanted state

	rebuilding sync.Mutex // makes one death start one rebuild
	savingNode sync.Mutex // serializes saves of the running node shutdown

	mu       sync.Mutex   // guards the rest; never held during I/O
	host     health.Facts // the part that surveyHost gathers
	node     *nodeShutdown
	lastNode *shutdown.NodeReport // on the wall clock
}

// Run runs the daemon until ctx ends. If the system is going down by then, it
// first stops the node's pods; otherwise it leaves every container as it is, and
// every running termination for the next daemon to resume.
func Run(ctx context.Context, parts Parts) error {
	life, end := context.WithCancel(context.WithoutCancel(ctx))
	defer end()
	d := &daemon{
		Parts: parts, life: life, run: store.Volatile(parts.RunDir), state: store.Durable(parts.StateDir),
		stopping: make(chan struct{}), survey: make(chan struct{}, 1),
	}
	d.started = d.now()
	var err error
	if d.runtime, err = cri.New(cri.Options{Dial: d.Dial, Exits: d.Exits, Log: d.Log}); err != nil {
		return fmt.Errorf("runtime client: %w", err)
	}
	defer func() { _ = d.runtime.Close() }()
	closeGate, err := d.newGate()
	if err != nil {
		return fmt.Errorf("gate: %w", err)
	}
	d.open()
	nodeDone := d.start()
	closeServers := d.serve()
	d.Notifier.Ready()
	d.Log.Info("started", "version", d.Version, "mode", d.current().mode(), "gate", d.Gate != nil)

	<-ctx.Done()
	if d.OwnPodUID == "" && d.systemStopping() {
		close(d.stopping)
		<-nodeDone
	}
	// The terminations freeze first, so that cutting the gate's calls sets nothing off.
	end()
	closeGate()
	closeServers()
	d.stops.Wait()
	d.wg.Wait()
	if isClosed(d.stopping) {
		d.run.Remove(nodeName) // a soft reboot keeps the run directory, and this shutdown is over
	}
	return nil
}

// open builds the parts, from what earlier daemons left.
func (d *daemon) open() {
	d.metrics = metrics.New(metrics.Options{
		Version: d.Version, Status: d.status, NodeReport: d.NodeReport,
		Pods: func() []shutdown.Pod { return d.pods.Running() },
	})
	d.settings.Store(&settings{paused: control.Paused(d.StateDir), standby: d.ClaimErr != nil})
	d.loadConfig()

	specs, _ := load[[]shutdown.Pod](d, d.run, specsName)
	d.pods = podcache.New(specs)
	var err error
	if d.ledger, err = ledger.Open(d.run, d.state); err != nil {
		d.Log.Warn("a stored record was lost", "error", err)
	}
	d.history = d.openHistory()
	d.stops = runner.New(d.life, runner.Options{
		Runtime: d.runtime, Store: d.run, Log: d.Log, Now: d.now,
		Revive: d.revive, Exited: d.pods.MarkEnded, Progressed: d.nodeProgressed, Finished: d.finished,
	})
	d.scores = oom.NewKeeper(oom.Options{
		ProcRoot: d.ProcRoot, CgroupRoot: d.CgroupRoot, Log: d.Log,
		OnRewrite: d.metrics.ScoresRewritten, OnFailure: d.metrics.ScoreFailed,
	})
	if d.capacity, err = oom.Capacity(d.ProcRoot); err != nil {
		d.Log.Warn("the node's memory is unknown, so scores are set only once an app exists", "error", err)
	}
	d.host.OOMErr = d.scores.Check()
	d.nodeSaver = store.NewSaver(250*time.Millisecond, d.saveNode)
	d.openNode()
}

// start launches the daemon's loops. The channel closes when the one for node
// shutdowns has ended.
func (d *daemon) start() <-chan struct{} {
	specSaver := store.NewSaver(time.Second, func() { store.Save(d.run, specsName, d.pods.Specs()) })
	for _, loop := range []func(context.Context){d.Logind.Run, d.ledger.Run, d.scores.Run, d.nodeSaver.Run, specSaver.Run} {
		d.wg.Go(func() { loop(d.life) })
	}
	d.wg.Go(func() { d.runtime.Watch(d.life, d.pods.SetLive) })
	d.wg.Go(func() {
		d.API.Watch(d.life, func(changed []shutdown.Pod, gone []string, complete bool) {
			if d.pods.SetSpecs(changed, gone, complete) {
				specSaver.Changed()
			}
		})
	})
	// Calls that queued during a restart must find their termination.
	d.stops.Resume(d.current().acts())
	d.holdLock()
	var first sync.WaitGroup
	first.Go(func() { d.surveyHost(2 * lookWait) })
	first.Go(func() { d.refresh(d.life) })
	first.Wait()

	d.wg.Go(d.watchPods)
	d.wg.Go(d.watchHost)
	d.wg.Go(d.watchAccess)
	d.wg.Go(d.watchProblems)
	d.wg.Go(d.feedWatchdog)
	nodeDone := make(chan struct{})
	d.wg.Go(func() {
		defer close(nodeDone)
		d.watchNode()
	})
	return nodeDone
}

// now is the time on a clock that starts at boot. Deadlines on it mean the same
// to the next daemon, and after the wall clock has been set.
func (d *daemon) now() time.Time { return time.Unix(0, 0).UTC().Add(d.Uptime()) }

// toWall is what turns a time from now into a time of day.
func (d *daemon) toWall() time.Duration { return time.Since(d.now()) }

// sleep waits, and reports false if ctx ended first.
func sleep(ctx context.Context, d time.Duration) bool {
	timer := time.NewTimer(d)
	defer timer.Stop()
	select {
	case <-timer.C:
		return true
	case <-ctx.Done():
		return false
	}
}

// refresh brings the pods up to date, unless the runtime is slow to answer.
func (d *daemon) refresh(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, lookWait)
	defer cancel()
	if err := d.runtime.Refresh(ctx); err != nil {
		d.Log.Debug("going on with the pods as last seen", "error", err)
	}
}

func (d *daemon) systemStopping() bool {
	ctx, cancel := context.WithTimeout(d.life, 3*lookWait)
	defer cancel()
	return d.Host.Stopping(ctx)
}

// load reads a document. A damaged one is logged and removed, and costs nothing else.
func load[T any](d *daemon, dir *store.Dir, name string) (T, bool) {
	data, found, err := store.Load[T](dir, name)
	if err != nil {
		d.Log.Warn("a stored record was lost", "error", err)
		dir.Remove(name)
	}
	return data, found
}

// feedWatchdog vouches for the daemon only while the locks that every gate call
// needs can be taken. It asks nothing of the runtime, whose faults are not ours.
func (d *daemon) feedWatchdog() {
	interval := d.Notifier.WatchdogInterval()
	for interval > 0 && sleep(d.life, interval) {
		d.stops.Count()
		d.pods.Ended("")
		d.ledger.Verdict("")
		d.activeNode()
		d.Notifier.Alive()
	}
}
