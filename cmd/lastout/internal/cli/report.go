package cli

import (
	"fmt"
	"slices"

	"github.com/spf13/cobra"

	"github.com/lastout/lastout/cmd/lastout/internal/view"
	"github.com/lastout/lastout/daemon/control"
)

func (a *app) reportCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "report [--node] [NAMESPACE/POD]",
		Short: "Draw the timelines of recent terminations",
		Long: `Draw a timeline of each recent termination, oldest first: hooks, signals, kills,
deadlines and true exit codes. With --node, draw the last node shutdown and its
waves; that report outlives the reboot.`,
		Args: cobra.MaximumNArgs(1),
	}
	out := addOutput(cmd, "text")
	node := cmd.Flags().Bool("node", false, "show the last node shutdown")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		key, err := podKey(args)
		if err != nil {
			return err
		}
		if !*node {
			list, err := a.client().Terminations(cmd.Context(), key)
			if err != nil {
				return err
			}
			return show(cmd, out, list, view.Terminations)
		}
		report, err := a.client().NodeReport(cmd.Context())
		if err != nil {
			return err
		}
		if key != "" {
			report.Pods = slices.DeleteFunc(report.Pods, func(t control.Termination) bool { return t.Namespace+"/"+t.Name != key })
			if len(report.Pods) == 0 {
				return fmt.Errorf("the last node shutdown has no record of the pod %q", key)
			}
		}
		return show(cmd, out, report, view.NodeReport)
	}
	return cmd
}
