package probe

import (
	"context"
	"path/filepath"
	"sync"

	"github.com/lastout/lastout/daemon"
	"github.com/lastout/lastout/daemon/config"
	"github.com/lastout/lastout/daemon/health"
	"github.com/lastout/lastout/daemon/host"
	"github.com/lastout/lastout/oom"
	"github.com/lastout/lastout/shutdown/logind"
)

// Facts gathers what can be known of the host under root while no daemon runs.
// The questions are asked side by side, and none depends on another's success.
func Facts(ctx context.Context, root string, cfg config.Config) health.Facts {
	h := host.New(root, quiet)
	f := health.Facts{Config: cfg, Vendor: health.Vendor(root), ScopesOrdered: h.ScopesOrdered()}
	f.DelayFile, _, _ = h.DelaySource()

	// Each goroutine writes fields of its own.
	var wg sync.WaitGroup
	wg.Go(func() {
		lock, err := within(ctx, func(ctx context.Context) (logind.State, error) {
			bus := "unix:path=" + filepath.Join(root, "run/dbus/system_bus_socket")
			state := logind.New(logind.Options{Address: bus, Log: quiet}).Refresh(ctx)
			return state, state.Err
		})
		f.Lock, f.Lock.Err = lock, err
	})
	wg.Go(func() { f.SystemdVersion, _ = within(ctx, h.SystemdVersion) }) // 0 stands for unknown
	wg.Go(func() {
		f.Gate, _ = within(ctx, func(ctx context.Context) (host.GateState, error) { return h.GateState(ctx), nil })
	})
	wg.Go(func() {
		keeper := oom.NewKeeper(oom.Options{ProcRoot: "/proc", CgroupRoot: filepath.Join(root, "sys/fs/cgroup"), Log: quiet})
		_, f.OOMErr = within(ctx, func(context.Context) (struct{}, error) { return struct{}{}, keeper.Check() })
	})
	wg.Go(func() {
		_, f.RuntimeErr = within(ctx, func(ctx context.Context) (string, error) {
			return runtimeName(ctx, root, cfg, h)
		})
	})
	f.Kubelet, f.KubeletErr = within(ctx, h.Kubelet)
	wg.Go(func() {
		f.APIDenied, f.APIErr = within(ctx, func(ctx context.Context) ([]string, error) {
			return apiClient(root, cfg, f.Kubelet).Denied(ctx, cfg.Node.Enabled && cfg.Node.Evict)
		})
	})
	wg.Wait()
	return f
}

func runtimeName(ctx context.Context, root string, cfg config.Config, h *host.Host) (string, error) {
	socket, err := daemon.RuntimeSocket(ctx, root, cfg, h)
	if err != nil {
		return "", err
	}
	client, err := runtimeClient(root, socket)
	if err != nil {
		return "", err
	}
	defer func() { _ = client.Close() }()
	return client.Probe(ctx)
}
