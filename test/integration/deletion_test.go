package integration

import (
	"net/http"
	"testing"
	"time"

	"github.com/lastout/lastout/daemon/control"
	"github.com/lastout/lastout/shutdown"
	fake "github.com/lastout/lastout/test/fakeruntime"
	"github.com/lastout/lastout/test/internal/kit"
)

var gated = kit.Options{Gate: true}

func TestSidecarsOutliveTheirAppsHookAndDrain(t *testing.T) {
	hooks := map[string]*shutdown.Hook{
		"exec": execHook(), "sleep": {Kind: shutdown.HookSleep, Sleep: 3 * s}, "http": {Kind: shutdown.HookHTTP, HTTP: &shutdown.HTTPGet{}},
	}
	for name, hook := range hooks {
		for _, evicted := range []bool{false, true} {
			t.Run(name, func(t *testing.T) {
				onNode(t, gated, func(r *rig) {
					web := meshed("web")
					web.Containers[0].PreStop, web.Containers[0].HookTakes = hook, 3*s
					uid := r.Add(web)
					r.settle()
					if !evicted {
						r.Delete(uid, 0)
					}
					r.await(r.Kubelet.Kill(uid, 30*s), 21*s)
					r.want("web/app", fake.Term, 3)
					r.want("web/istio-proxy", fake.Term, 18)
				})
			})
		}
	}
}

func TestTheReserveWhenAppsAreKilledForIt(t *testing.T) {
	onNode(t, kit.Options{Gate: true, Config: "sidecars: {killAppsForReserve: true}"}, func(r *rig) {
		deaf, side := container{Name: "app", IgnoreTerm: true}, container{Name: "fluentd", Drain: 4 * s}
		annotated := pod("annotated", side, deaf)
		annotated.Native, annotated.Annotations["lastout/sidecar-grace"] = []string{"fluentd"}, "10"
		native := pod("native", side, deaf)
		native.Native = annotated.Native
		uids := []string{r.Add(pod("regular", deaf, side)), r.Add(pod("plain", deaf)), r.Add(annotated), r.Add(native)}
		short := r.Add(pod("short", deaf, side))
		r.settle()
		for _, uid := range uids {
			r.Delete(uid, 0)
		}
		r.Delete(short, 6*s)
		time.Sleep(time.Minute)
		r.want("regular/app", fake.Kill, 24)
		r.want("regular/fluentd", fake.Exit, 28)
		r.want("annotated/app", fake.Kill, 20)
		r.want("annotated/fluentd", fake.Exit, 24)
		r.want("plain/app", fake.Kill, 30)
		r.want("native/app", fake.Kill, 30)
		r.want("short/app", fake.Kill, 4)
		r.want("short/fluentd", fake.Kill, 6)
	})
}

func TestBothKindsOfSidecarFinishPromptlyEvenWithoutTheSpec(t *testing.T) {
	for api, limit := range map[kit.APIMode]time.Duration{kit.APIUp: 5 * s, kit.APIDown: 8 * s} {
		onNode(t, gated, func(r *rig) {
			r.API.SetMode(api)
			both := pod("both", container{Name: "native", Drain: s}, container{Name: "app", Drain: s}, container{Name: "fluentd", Drain: s})
			both.Native = []string{"native"}
			uid := r.Add(both)
			r.settle()
			r.await(r.Delete(uid, 0), limit)
			if app, regular, native := r.times("both/app", fake.Exit), r.times("both/fluentd", fake.Term), r.times("both/native", fake.Term); app[0] > regular[0] || regular[0] >= native[0] {
				r.t.Errorf("app exited at %v; sidecars signalled at %v and %v", app, regular, native)
			}
		})
	}
}

func TestARestartOfOneContainerTouchesNoOther(t *testing.T) {
	for name, why := range map[string]func(*shutdown.Container){
		"probe": func(c *shutdown.Container) { c.Checked = true },
		"image": func(c *shutdown.Container) { c.Revision = "new" },
	} {
		t.Run(name, func(t *testing.T) {
			onNode(t, gated, func(r *rig) {
				web := meshed("web")
				web.Containers[0].PreStop = &shutdown.Hook{Kind: shutdown.HookSleep, Sleep: 10 * s}
				uid := r.Add(web)
				r.settle()
				r.API.Edit(uid, func(p *shutdown.Pod) { why(&p.Containers[1]) })
				if err := r.Kubelet.KillContainer(uid, "istio-proxy"); err != nil {
					r.t.Fatal(err)
				}
				if err := r.Kubelet.Create(r.Runtime.CreateRequest(uid, "istio-proxy")); err != nil {
					r.t.Fatal(err)
				}
				time.Sleep(time.Minute)
				r.want("web/istio-proxy", fake.Term, 0.75)
				r.want("web/app", fake.Term)

				r.settle()
				if err := r.Kubelet.KillContainer(uid, "app"); err != nil {
					r.t.Fatal(err)
				}
				time.Sleep(time.Minute)
				r.want("web/app", fake.Exit, 25)
				r.want("web/istio-proxy", fake.Term)
				if reports := ask[[]control.Termination](r, http.MethodGet, "/v1/report/pods"); len(reports) > 0 {
					r.t.Errorf("restarts were reported as terminations: %+v", reports)
				}
			})
		})
	}
}

// The kubelet finishes a liveness kill before it begins a deletion that arrives
// meanwhile, so the app's grace starts later than the deletion.
func TestADeletionDuringALivenessKillLeavesTheAppItsTime(t *testing.T) {
	onNode(t, gated, func(r *rig) {
		uid := r.Add(pod("web", container{Name: "app", Drain: 23 * s}, container{Name: "istio-proxy", Drain: 5 * s}))
		r.settle()
		r.API.Edit(uid, func(p *shutdown.Pod) { p.Deleted = true })
		if err := r.Kubelet.KillContainer(uid, "istio-proxy"); err != nil {
			r.t.Fatal(err)
		}
		r.await(r.Delete(uid, 0), 35*s)
		r.want("web/app", fake.Kill)
	})
}

func TestVaultsHookRunsAtItsTurn(t *testing.T) {
	onNode(t, gated, func(r *rig) {
		uid := r.Add(annotated(pod("web", container{Name: "app", Drain: 5 * s}, container{Name: "vault-agent", PreStop: execHook(), HookTakes: 2 * s}),
			"vault.hashicorp.com/agent-inject-status", "injected"))
		r.settle()
		r.await(r.Delete(uid, 0), 9*s)
		r.want("web/vault-agent", fake.Hook, 5)
		r.want("web/vault-agent", fake.Term, 7)
	})
}

func TestADrainSurvivesFaults(t *testing.T) {
	faults := map[string]func(*rig){
		"daemon":  func(r *rig) { r.Restart(s) },
		"runtime": func(r *rig) { r.Runtime.Restart(s) },
		"kubelet": func(r *rig) { r.Kubelet.Stop(); time.Sleep(s); r.Kubelet.Start() },
		"power":   func(r *rig) { r.PowerOff() },
	}
	for name, fault := range faults {
		t.Run(name, func(t *testing.T) {
			onNode(t, gated, func(r *rig) {
				hooked, native := meshed("hooked"), meshed("native")
				hooked.Containers[0] = container{Name: "app", Drain: 5 * s, PreStop: execHook(), HookTakes: 8 * s}
				native.Native = []string{"istio-proxy"}
				uids := []string{r.Add(meshed("web")), r.Add(pod("plain", container{Name: "app", Drain: 15 * s})), r.Add(hooked), r.Add(native)}
				r.settle()
				for _, uid := range uids {
					r.Delete(uid, 0)
				}
				time.Sleep(5 * s)
				fault(r)
				time.Sleep(40 * s)
				signals := []float64{0}
				if name == "runtime" {
					signals = append(signals, 15) // as from the kubelet's next try, on a stock node
				}
				for _, name := range []string{"web", "plain", "native"} {
					r.want(name+"/app", fake.Exit, 15)
					r.want(name+"/app", fake.Term, signals...)
				}
				r.want("web/istio-proxy", fake.Term, 15)
				r.want("native/istio-proxy", fake.Term, 15)
				r.want("hooked/app", fake.Kill)
				done, term, exit := r.times("hooked/app", fake.HookDone), r.times("hooked/app", fake.Term), r.times("hooked/app", fake.Exit)
				if proxy := r.times("hooked/istio-proxy", fake.Term); len(done) != 1 || len(term) != 1 || len(proxy) != 1 || done[0] > term[0] || exit[0] > proxy[0] {
					r.t.Errorf("hook done at %v, app signalled at %v and gone at %v, proxy signalled at %v", done, term, exit, proxy)
				}
			})
		})
	}
}

func TestInObserveModeTheGatesOwnRestartKillsNothing(t *testing.T) {
	onNode(t, kit.Options{Gate: true, Config: "mode: observe"}, func(r *rig) {
		uid := r.Add(pod("web", container{Name: "app", Drain: 28 * s}, container{Name: "istio-proxy"}))
		r.settle()
		r.Delete(uid, 0)
		time.Sleep(5 * s)
		r.Restart(s)
		time.Sleep(time.Minute)
		r.want("web/istio-proxy", fake.Term, 0)
		r.want("web/app", fake.Exit, 28)
	})
}

func TestPauseReleasesHeldCallsAndOutlivesARestart(t *testing.T) {
	onNode(t, gated, func(r *rig) {
		uid := r.Add(meshed("web"))
		r.settle()
		r.Delete(uid, 0)
		time.Sleep(3 * s)
		ask[struct{}](r, http.MethodPost, "/v1/pause")
		time.Sleep(time.Minute)
		r.want("web/istio-proxy", fake.Term, 3)
		r.want("web/app", fake.Exit, 15)
		r.Restart(s)
		if status := r.status(); status.Mode != "paused" || status.Lock.Held {
			r.t.Errorf("after a restart: %+v", status)
		}
	})
}

func TestWithoutTheGateDisorderIsMeasured(t *testing.T) {
	onNode(t, kit.Options{Config: "sidecars: {killAppsForReserve: true}"}, func(r *rig) {
		uid := r.Add(pod("web", container{Name: "app", Drain: 28 * s}, container{Name: "istio-proxy", Drain: s}))
		r.settle()
		r.await(r.Delete(uid, 0), 30*s)
		reports := ask[[]control.Termination](r, http.MethodGet, "/v1/report/pods")
		if len(reports) != 1 || !reports[0].Containers[0].OverReserve || !reports[0].Containers[1].OutOfOrder {
			r.t.Errorf("reports: %+v", reports)
		}
	})
}

func TestABadConfigKeepsTheLastGoodOne(t *testing.T) {
	onNode(t, kit.Options{Config: "node: {grace: 40s}"}, func(r *rig) {
		r.Reload("node: {grace: soon}")
		for range 2 {
			r.settle()
			if status := r.status(); !r.hasProblem("config-invalid") || status.Mode != "enforce" || status.Lock.NeededSeconds != 40 {
				r.t.Errorf("status %+v", status)
			}
			r.Restart(s)
		}
	})
	onNode(t, kit.Options{Config: "nonsense: true"}, func(r *rig) {
		if status := r.status(); status.Mode != "observe" || status.Lock.Held {
			r.t.Errorf("with no good config ever: %+v", status)
		}
	})
}
