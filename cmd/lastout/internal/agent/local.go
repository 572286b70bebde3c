package agent

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"

	"github.com/lastout/lastout/cri/gate"
	"github.com/lastout/lastout/daemon"
	"github.com/lastout/lastout/daemon/control"
	"github.com/lastout/lastout/daemon/host"
)

const selfTestTime = 30 * time.Second

// Install runs on the host. It installs this very binary in dir, with the config
// of s, once the config parses and the binary's gate has carried a call to the runtime.
func Install(ctx context.Context, h *host.Host, s daemon.Settings, dir string, opts host.GateOptions) error {
	text, err := s.Source.Read()
	if err != nil {
		return err
	}
	cfg, err := s.Source.Parse(text)
	if err != nil {
		// The pod's status gets only the last line of the output.
		mistakes := strings.NewReplacer(s.Source.Path()+": ", "", "\n", "; ").Replace(err.Error())
		return fmt.Errorf("the chart's config is invalid, so nothing was changed: %s", mistakes)
	}
	testCtx, cancel := context.WithTimeout(ctx, selfTestTime)
	defer cancel()
	socket, err := daemon.RuntimeSocket(testCtx, s.Root, cfg, h)
	if err == nil {
		err = gate.SelfTest(testCtx, filepath.Join(s.Root, socket))
	}
	if err != nil {
		return fmt.Errorf("%w; nothing was changed", err)
	}
	binary, err := os.ReadFile("/proc/self/exe")
	if err != nil {
		return fmt.Errorf("read this binary: %w", err)
	}
	return h.Install(ctx, host.InstallOptions{Dir: dir, Binary: binary, Config: text, Gate: opts, Running: func(ctx context.Context) error {
		status, err := control.NewClient(control.SocketPath(s.RunDir)).Status(ctx)
		if err != nil {
			return err
		}
		return onHost(status, s.Version)
	}})
}

// Remove runs on the host, whose files are under root. It undoes [Install] and,
// unless keepState is set or the package is there, removes the daemon's state.
func Remove(ctx context.Context, h *host.Host, root string, keepState bool, opts host.GateOptions) error {
	if err := h.Uninstall(ctx, opts); err != nil || keepState || h.Installation().Foreign != "" {
		return err
	}
	purge := exec.CommandContext(ctx, "/bin/sh", "-c", purgeScript, "purge", strings.TrimSuffix(root, "/"))
	purge.Stdout, purge.Stderr = opts.Out, opts.Out
	if err := purge.Run(); err != nil {
		return fmt.Errorf("remove the daemon's state: %w", err)
	}
	return nil
}
