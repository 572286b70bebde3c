package agent

import (
	"context"
	"fmt"
	"log/slog"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/lastout/lastout/daemon/kube"
	"github.com/lastout/lastout/internal/rollout"
)

// Uninstall is the chart's pre-delete hook. It asks the pods of a DaemonSet, named
// NAMESPACE/NAME, to take lastout off their nodes, and waits until they have.
func Uninstall(ctx context.Context, daemonSet, nodeName string, log *slog.Logger) error {
	chart, err := inCluster(daemonSet, nodeName, log)
	if err != nil {
		return err
	}
	return uninstall(ctx, chart, log)
}

func uninstall(ctx context.Context, chart kube.Chart, log *slog.Logger) error {
	selector, err := chart.BeginUninstall(ctx)
	if apierrors.IsNotFound(err) {
		return nil
	} else if err != nil {
		return err
	}
	waitingFor, progressed := -1, time.Now()
	// A list of all pods is large, so a large cluster is asked less often.
	for pause := tick; sleep(ctx, pause); {
		pods, err := chart.Pods(ctx, selector)
		if err != nil {
			// No pod gets a turn while the API server is away.
			log.Warn("trying again", "error", err)
			progressed = time.Now()
			continue
		}
		left, done, err := rollout.Uninstall(pods, time.Since(progressed))
		switch {
		case err != nil:
			return fmt.Errorf("%w\nthe uninstall has stopped; mend the node and uninstall again, or use --no-hooks to restart the remaining kubelets at once", err)
		case len(left) == 0:
			return nil
		case len(left) != waitingFor:
			waitingFor, progressed = len(left), time.Now()
			log.Info("waiting for nodes", "left", len(left), "of", len(pods))
		case done:
			log.Warn("going on without the nodes whose pods do not answer; they may need cleaning by hand", "nodes", left)
			return nil
		}
		pause = max(tick, rollout.LongestPause(len(pods))/2)
	}
	return ctx.Err()
}
