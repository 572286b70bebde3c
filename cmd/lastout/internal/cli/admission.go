package cli

import (
	"context"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/lastout/lastout/cmd/lastout/internal/probe"
	"github.com/lastout/lastout/daemon/config"
	"github.com/lastout/lastout/internal/render"
)

// checkRestart returns the check that comes before a restart of the kubelet. With
// force it only warns. So it does if the API server cannot be asked, since the gate
// must be removable on a node that is cut off.
func (a *app) checkRestart(cmd *cobra.Command, source config.Source, force bool) func(context.Context) error {
	return func(ctx context.Context) error {
		cfg, _ := loadOrDefault(source) // it only helps to find the API server
		rejections, err := probe.Rejections(ctx, a.root, cfg)
		var text string
		switch {
		case err != nil:
			text = "warning: cannot tell whether the restarted kubelet will reject pods: " + render.Escape(err.Error()) + "\n"
		case len(rejections) > 0:
			text = "A restarted kubelet rejects and kills these pods:\n"
		}
		for _, r := range rejections {
			text += "  " + render.Escape(r.Pod+": "+r.Why) + "\n"
		}
		_ = say(cmd, text) // a closed terminal changes nothing about the answer
		if len(rejections) == 0 || force {
			return nil
		}
		named := render.Escape(rejections[0].Pod)
		if more := len(rejections) - 1; more > 0 {
			named += fmt.Sprintf(" and %d more", more)
		}
		return fmt.Errorf("restarting the kubelet would kill %s; move such pods or restore what they ask of the node, or use --force", named)
	}
}
