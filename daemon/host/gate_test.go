package host

import (
	"context"
	"errors"
	"maps"
	"os"
	"strings"
	"testing"
	"testing/synctest"

	"github.com/google/go-cmp/cmp"
)

const gateTestFlag = " --container-runtime-endpoint=unix:///run/lastout/gate.sock"

func TestGateLayouts(t *testing.T) {
	const own, config = "/run/own.sock", "containerRuntimeEndpoint: unix:///run/own.sock\n"
	const flag, loser = "--container-runtime-endpoint=unix://" + own, "containerRuntimeEndpoint: unix:///run/loser.sock\n"
	tests := []struct {
		name, runtime, socket string
		tree                  gateTree
	}{
		{name: "kubeadm's flags", tree: gateKubeadm(gateTree{gateTestConfig: loser, gateTestFlags: `KUBELET_KUBEADM_ARGS="` + flag + ` --v=2"`})},
		{name: "kubeadm's instance config", tree: gateKubeadm(gateTree{"/var/lib/kubelet/instance-config.yaml": config})},
		{name: "etc default", tree: gateKubeadm(gateTree{
			gateTestFlags: "KUBELET_KUBEADM_ARGS=--container-runtime-endpoint=/run/loser.sock", "/etc/default/kubelet": "KUBELET_EXTRA_ARGS=" + flag,
		})},
		{name: "etc sysconfig", tree: gateKubeadm(gateTree{
			"/etc/default/kubelet": "KUBELET_EXTRA_ARGS=--container-runtime-endpoint=/run/loser.sock", "/etc/sysconfig/kubelet": "KUBELET_EXTRA_ARGS='" + flag + "'",
		})},
		{name: "config file", tree: gateKubeadm(gateTree{gateTestConfig: config + "imageServiceEndpoint: unix:///run/stargz.sock\n"})},
		{name: "kubelet's default", runtime: kubeletDefaultSocket, tree: gateKubeadm(gateTree{gateTestConfig: "kind: KubeletConfiguration\n"})},
		{name: "flags in the unit", tree: gateTree{
			gateTestUnit: "[Service]\r\n#ExecStart=/bin/old\nExecStart = /opt/bin/kubelet \\\r\n# a comment\n  --container-runtime-endpoint " + own + " \\\n  --node-labels='a=b c' \\",
		}},
		{name: "masked and overridden drop-ins", tree: gateTree{
			gateTestUnit: "[Service]\nExecStart=/usr/bin/kubelet --v=1",
			"/usr/lib/systemd/system/kubelet.service.d/20 a.conf": "[Service]\nExecStart=\nExecStart=/usr/bin/kubelet --v=2",
			gateTestUnit + ".d/20 a.conf":                         "[Service]\nExecStart=\nExecStart=-/usr/bin/kubelet " + flag,
			"/usr/lib/systemd/system/kubelet.service.d/30.conf":   "[Service]\nExecStart=\nExecStart=/usr/bin/kubelet --v=3",
			gateTestUnit + ".d/30.conf":                           "-> /dev/null",
		}},
		{name: "nodeadm and a config directory", tree: gateTree{
			gateTestUnit:                   "[Service]\nEnvironmentFile=/etc/eks/kubelet/environment\nExecStart=/usr/bin/kubelet $NODEADM_KUBELET_ARGS\n",
			"/etc/eks/kubelet/environment": `NODEADM_KUBELET_ARGS="--config=/etc/k/config.json --config-dir=/etc/k/config.json.d"`,
			"/etc/k/config.json":           `{"containerRuntimeEndpoint": "unix:///run/loser.sock"}`,
			"/etc/k/config.json.d/40.conf": config, "/etc/k/config.json.d/50.conf": "maxPods: 9", "/etc/k/config.json.d/60.bak": loser,
		}},
		{name: "CRI-O", runtime: "/var/run/crio/crio.sock", socket: "/run/lastout/run/crio/crio.sock",
			tree: gateKubeadm(gateTree{gateTestConfig: "containerRuntimeEndpoint: unix:///var/run/crio/crio.sock"})},
	}
	for _, tt := range tests {
		t.Run(tt.name, func(t *testing.T) {
			ctx, n := t.Context(), newGateNode(t, tt.tree).boot()
			want := GateState{Enabled: true, Socket: "/run/lastout/gate.sock", RuntimeSocket: own}
			if tt.runtime != "" {
				want.RuntimeSocket = tt.runtime
			}
			if tt.socket != "" {
				want.Socket = tt.socket
			}
			stock, stockCommand := n.files(), n.cmdline()

			confirmed := 0
			for range 2 {
				n.must(n.EnableGate(ctx, GateOptions{Confirm: func(context.Context) error { confirmed++; return nil }}))
			}
			if diff := cmp.Diff(stockCommand+" --container-runtime-endpoint=unix://"+want.Socket, n.cmdline()); diff != "" {
				t.Errorf("kubelet's command (-want +got):\n%s", diff)
			}
			if k, err := n.Kubelet(ctx); err != nil || k.Endpoint != want.Socket || k.RuntimeSocket != want.RuntimeSocket || n.GateState(ctx) != want {
				t.Errorf("kubelet %+v, error %v, state %+v; want %+v", k, err, n.GateState(ctx), want)
			}
			if confirmed != 1 || n.restarts != 1 || n.lostLock || n.pulls || !n.active[gateSocketUnit] {
				t.Errorf("%d confirmations, node %+v", confirmed, n)
			}
			for _, unit := range []string{gateSocketUnit, gateBypassSocketUnit} {
				text := n.files()["/etc/systemd/system/"+unit+".d/10-crio.conf"]
				if strings.HasSuffix(text, "ListenStream=\nListenStream="+want.Socket+"\n") != (tt.socket != "") {
					t.Errorf("drop-in of %s = %q", unit, text)
				}
			}

			for range 2 {
				n.must(n.DisableGate(ctx, GateOptions{}))
			}
			n.wantStock(stock, stockCommand, 2)
		})
	}
}

func (n *gateNode) wantStock(files gateTree, command string, restarts int) {
	n.t.Helper()
	if diff := cmp.Diff(files, n.files()); diff != "" {
		n.t.Errorf("files (-want +got):\n%s", diff)
	}
	if n.cmdline() != command || n.restarts != restarts || n.active[gateSocketUnit] || n.active[gateBypassSocketUnit] {
		n.t.Errorf("kubelet %q after %d restarts, units %v; want %q after %d, and no socket", n.cmdline(), n.restarts, n.active, command, restarts)
	}
}

func TestGateFollowsLaterEdits(t *testing.T) {
	ctx, n := t.Context(), newGateNode(t, gateKubeadm(nil)).boot()
	edits := gateTree{
		gateTestUnit + ".d/override.conf": "[Service]\nExecStart=\nExecStart=/opt/kubelet $KUBELET_EXTRA_ARGS --v=4\n",
		"/etc/default/kubelet":            "KUBELET_EXTRA_ARGS=--container-runtime-endpoint=" + kubeletDefaultSocket,
	}
	edited := newGateNode(t, gateKubeadm(edits)).boot()
	n.must(n.EnableGate(ctx, GateOptions{}))
	n.write(edits)
	if got, want := n.boot().cmdline(), edited.cmdline()+gateTestFlag; got != want {
		t.Errorf("kubelet = %q, want %q", got, want)
	}
	n.must(n.DisableGate(ctx, GateOptions{}))
	n.wantStock(edited.files(), edited.cmdline(), 2)
}

func TestGateRefuses(t *testing.T) {
	endpoint := func(e string) gateTree {
		return gateKubeadm(gateTree{gateTestConfig: "containerRuntimeEndpoint: " + e})
	}
	for reason, tree := range map[string]gateTree{
		"no kubelet":           nil,
		"k3s runs":             {"/etc/systemd/system/k3s.service": "[Service]\nExecStart=/usr/local/bin/k3s server"},
		"RKE2 runs":            gateProcess(9, "kubelet", "/system.slice/rke2-agent.service", "kubelet"),
		"not run by":           gateProcess(9, "kubelet", "/system.slice/snap.kubelet.service", "kubelet"),
		`runs "bash"`:          {gateTestUnit: "[Service]\nExecStart=/bin/bash -c 'exec /usr/bin/kubelet'"},
		"kubelet.service runs": gateKubeadm(gateTree{"/etc/systemd/system/containerd.service": "[Unit]\nPartOf=kubelet.service"}),
		"which Unix socket":    endpoint("tcp://node:1"),
		"unusual characters":   endpoint("/run/a b.sock"),
		"name the gate":        endpoint("unix:///run/lastout/gate.sock"),
		gateTestConfig:         endpoint("[oops"),
		"or, in an image":      gateKubeadm(gateTree{"/lib/systemd/system/crio.service": "[Unit]"}),
		"missing or masked":    gateKubeadm(gateTree{"/etc/systemd/system/lastout.service": "-> /dev/null"}),
		"socket-proxyd":        gateKubeadm(gateTree{gateBypassProgram: "-> /nowhere"}),
		"systemd is not":       gateKubeadm(nil),
		"kubelet is not":       gateKubeadm(gateTree{"/run/systemd/system/.keep": ""}),
	} {
		n := newGateNode(t, tree)
		before := n.files()
		if err := n.EnableGate(t.Context(), GateOptions{}); err == nil || !strings.Contains(err.Error(), reason) {
			t.Errorf("error = %v, want one with %q", err, reason)
		}
		n.wantStock(before, "", 0)
	}
}

func TestGateRollsBack(t *testing.T) {
	for broken, restarts := range map[string]int{"confirmation": 2, "kubelet on the gate": 2, "generator": 0, gateSocketUnit: 0, gateDaemonUnit: 0} {
		t.Run(broken, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				n := newGateNode(t, gateKubeadm(nil)).boot()
				stock, command := n.files(), n.cmdline()
				n.broken[broken] = true
				err := n.EnableGate(t.Context(), GateOptions{Confirm: func(ctx context.Context) error { <-ctx.Done(); return ctx.Err() }})
				if err == nil || !strings.Contains(err.Error(), "rolled back") {
					t.Errorf("error = %v, want a rollback", err)
				}
				n.wantStock(stock, command, restarts)
				if n.active[gateDaemonUnit] == n.broken[gateDaemonUnit] || n.pulls {
					t.Errorf("units %v, socket still pulled in: %v", n.active, n.pulls)
				}
			})
		})
	}
}

func TestGateDryRun(t *testing.T) {
	ctx, n := t.Context(), newGateNode(t, gateKubeadm(nil)).boot()
	for _, change := range []func(context.Context, GateOptions) error{n.EnableGate, n.DisableGate} {
		var would, did strings.Builder
		files, restarts := n.files(), n.restarts
		n.must(change(ctx, GateOptions{DryRun: true, Out: &would}))
		if !cmp.Equal(files, n.files()) || n.restarts != restarts {
			t.Errorf("a dry run changed the node")
		}
		n.must(change(ctx, GateOptions{Out: &did}))
		if steps := strings.ReplaceAll(would.String(), "would ", ""); steps == "" || !strings.HasPrefix(did.String(), steps) {
			t.Errorf("said:\n%s\ndid:\n%s", &would, &did)
		}
	}
}

func TestGateOffline(t *testing.T) {
	ctx, n := t.Context(), newGateNode(t, gateKubeadm(nil))
	n.Host.systemd = nil // any use of it panics
	var out strings.Builder
	stock := n.files()
	n.must(n.DisableGate(ctx, GateOptions{Out: &out}))
	n.must(n.EnableGate(ctx, GateOptions{Offline: true}))
	n.must(n.DisableGate(ctx, GateOptions{}))
	n.wantStock(stock, "", 0)
	if out.Len() > 0 {
		t.Errorf("disabling a gate that was never enabled printed %q", &out)
	}

	n.must(n.EnableGate(ctx, GateOptions{Offline: true}))
	n.Host.systemd = n
	n.write(gateTree{gateTestFlags: "KUBELET_KUBEADM_ARGS=--container-runtime-endpoint=" + kubeletDefaultSocket})
	if got := n.boot().cmdline(); !strings.HasSuffix(got, gateTestFlag) {
		t.Errorf("after joining, the kubelet is %q", got)
	}
	if err := n.DisableGate(ctx, GateOptions{Offline: true}); err == nil {
		t.Error("the gate's files were removed from under a running kubelet")
	}
}

func TestKubeletStartsWithoutGateSockets(t *testing.T) {
	ctx, n := t.Context(), newGateNode(t, gateKubeadm(nil)).boot()
	want := n.cmdline()
	n.must(n.EnableGate(ctx, GateOptions{}))
	n.must(errors.Join(n.Stop(ctx, gateSocketUnit), n.Restart(ctx, plainKubeletUnit)))
	if got := n.cmdline(); got != want {
		t.Errorf("kubelet = %q, want %q", got, want)
	}
}

func TestGateBypass(t *testing.T) {
	ctx, n := t.Context(), newGateNode(t, gateKubeadm(nil)).boot()
	stock, command := n.files(), n.cmdline()
	if n.RestoreGate(ctx) == nil {
		t.Error("restored a gate that was never enabled")
	}
	n.must(n.EnableGate(ctx, GateOptions{}))
	for _, daemon := range []string{"running", "repaired", "broken"} {
		n.must(n.Start(ctx, gateBypassSocketUnit))
		n.active[gateDaemonUnit], n.broken[gateDaemonUnit] = daemon == "running", daemon == "broken"
		err, broken := n.RestoreGate(ctx), daemon == "broken"
		if (err != nil) != broken || n.GateState(ctx).Bypassed != broken || n.active[gateSocketUnit] == broken || n.lostLock {
			t.Errorf("%s daemon: error %v, units %v, lock lost: %v", daemon, err, n.active, n.lostLock)
		}
	}
	n.must(n.DisableGate(ctx, GateOptions{}))
	n.wantStock(stock, command, 2)
}

func TestDisableGateKeepsWhatTheKubeletNeeds(t *testing.T) {
	ctx, n := t.Context(), newGateNode(t, gateKubeadm(nil)).boot()
	n.must(n.EnableGate(ctx, GateOptions{}))
	n.write(gateTree{gateTestConfig: "containerRuntimeEndpoint: unix:///run/lastout/gate.sock"})
	if err := n.DisableGate(ctx, GateOptions{}); !errors.Is(err, errKubeletNamesGate) || !n.active[gateSocketUnit] {
		t.Errorf("with the gate in the kubelet's config: error %v, units %v", err, n.active)
	}
	n.must(os.Remove(n.path(gateTestConfig)))
	n.broken[plainKubeletUnit] = true
	if err := n.DisableGate(ctx, GateOptions{}); err == nil || !n.active[gateSocketUnit] {
		t.Errorf("with a kubelet that does not restart: error %v, units %v", err, n.active)
	}
	n.must(n.DisableGate(ctx, GateOptions{}))
	if got := n.GateState(ctx); got != (GateState{}) {
		t.Errorf("state after a second try = %+v", got)
	}
}

func TestEnableProvesTheBypass(t *testing.T) {
	for _, verdict := range []error{nil, errors.New("permission denied")} {
		n := newGateNode(t, gateKubeadm(gateTree{gateTestConfig: "containerRuntimeEndpoint: unix:///run/containerd/containerd.sock"})).boot()
		before, asked := n.files(), false
		err := n.EnableGate(t.Context(), GateOptions{CheckSocket: func(context.Context, string) error {
			asked = n.active[gateBypassSocketUnit] && n.restarts == 0
			return verdict
		}})
		if !asked || !errors.Is(err, verdict) || n.active[gateBypassSocketUnit] || n.active[gateSocketUnit] != (verdict == nil) {
			t.Errorf("with %v: asked through the bypass: %t; error: %v; active: %v", verdict, asked, err, n.active)
		}
		if verdict != nil && (n.restarts > 0 || !maps.Equal(before, n.files())) {
			t.Errorf("a blocked bypass left %d restarts of the kubelet, and the files %v", n.restarts, n.files())
		}
	}
}
