package cli

import (
	"context"
	"log/slog"
	"os"
	"os/signal"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/lastout/lastout/cmd/lastout/internal/agent"
	"github.com/lastout/lastout/daemon/config"
	"github.com/lastout/lastout/daemon/host"
)

func (a *app) agentCommand() *cobra.Command {
	cmd := group("agent", "What the chart's pod runs", a.agentRunCommand(), a.agentInstallCommand(), a.agentRemoveCommand(), agentUninstallCommand())
	cmd.Hidden = true
	return cmd
}

func (a *app) agentRunCommand() *cobra.Command {
	var o agent.Options
	cmd := &cobra.Command{Use: "run", Short: "Run the daemon in this pod, or keep it installed on the host", Args: cobra.NoArgs}
	cmd.Flags().StringVar(&o.DaemonSet, "daemonset", "", "the pod's DaemonSet, as NAMESPACE/NAME")
	cmd.Flags().StringVar(&o.Listen, "listen", ":9754", "address of the pod's /metrics, /healthz and /readyz")
	cmd.Flags().BoolVar(&o.Gate, "gate", false, "install on the host and enable the gate")
	cmd.Flags().StringVar(&o.GateLabel, "gate-node-label", "", "limit --gate to nodes with this label, KEY or KEY=VALUE")
	cmd.Flags().StringVar(&o.HostDir, "host-dir", agent.DefaultHostDir, "the host's directory for the binary and the config")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		ctx, stop := signal.NotifyContext(cmd.Context(), syscall.SIGINT, syscall.SIGTERM)
		defer stop()
		o.Daemon, o.NodeName = a.settings(cmd), os.Getenv("LASTOUT_NODE_NAME")
		o.PodName, o.Revision = os.Getenv("LASTOUT_POD_NAME"), os.Getenv("LASTOUT_POD_REVISION")
		return agent.Run(ctx, o)
	}
	return cmd
}

func (a *app) agentInstallCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "install", Short: "Install this binary on the host and enable the gate", Args: cobra.NoArgs}
	dir := cmd.Flags().String("host-dir", agent.DefaultHostDir, "the directory for the binary and the config")
	cmd.Flags().String("config", "", "the config file to install")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		// An interrupt has to end in a rollback, not half way.
		ctx, stop := signal.NotifyContext(cmd.Context(), syscall.SIGINT, syscall.SIGTERM)
		defer stop()
		s := a.settings(cmd)
		s.Source = config.Source{Flags: cmd.Flags()}
		return agent.Install(ctx, a.host(cmd), s, *dir, host.GateOptions{
			Out: cmd.OutOrStdout(), CheckRestart: a.checkRestart(cmd, s.Source, false), CheckSocket: a.checkSocket,
			Confirm: func(ctx context.Context) error { return awaitKubeletCall(ctx, a.client().Status) },
		})
	}
	return cmd
}

func (a *app) agentRemoveCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "remove", Short: "Remove from this host what the chart left, and nothing of the package's", Args: cobra.NoArgs}
	keepState := cmd.Flags().Bool("keep-state", false, "keep the daemon's state and logind's delay")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		// A pod that is being deleted has one chance. With the state kept, the pod stays and tries again.
		check := a.checkRestart(cmd, config.Source{}, !*keepState)
		return agent.Remove(cmd.Context(), a.host(cmd), a.root, *keepState, host.GateOptions{Out: cmd.OutOrStdout(), CheckRestart: check})
	}
	return cmd
}

func agentUninstallCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "uninstall", Short: "Have the chart's pods take lastout off their nodes, and wait for them", Args: cobra.NoArgs}
	daemonSet := cmd.Flags().String("daemonset", "", "the chart's DaemonSet, as NAMESPACE/NAME")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		ctx, stop := signal.NotifyContext(cmd.Context(), syscall.SIGINT, syscall.SIGTERM)
		defer stop()
		return agent.Uninstall(ctx, *daemonSet, os.Getenv("LASTOUT_NODE_NAME"), slog.New(slog.NewTextHandler(cmd.ErrOrStderr(), nil)))
	}
	return cmd
}
