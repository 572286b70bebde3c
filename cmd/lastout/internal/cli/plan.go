package cli

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/lastout/lastout/cmd/lastout/internal/view"
	"github.com/lastout/lastout/daemon/config"
	"github.com/lastout/lastout/daemon/control"
	"github.com/lastout/lastout/daemon/kube"
	"github.com/lastout/lastout/internal/render"
	"github.com/lastout/lastout/oom"
	"github.com/lastout/lastout/shutdown"
)

func (a *app) planCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "plan [-f FILE]... [NAMESPACE/POD]",
		Short: "Show the stop order, budgets and OOM scores of a pod or of the node",
		Long: `Show how a pod would stop: the order, each container's deadline, its OOM score
before and after, and the reason for its role. With no argument, show the waves
of a node shutdown. With -f, read manifests; that needs no daemon and no cluster.`,
		Example: `  lastout plan
  lastout plan shop/web-0
  lastout plan -f deployment.yaml --node-memory 16Gi`,
		Args: cobra.MaximumNArgs(1),
	}
	config.AddFlags(cmd.Flags())
	out := addOutput(cmd, "text")
	files := cmd.Flags().StringArrayP("file", "f", nil, "manifest to plan, or - for standard input; may be repeated")
	memory := cmd.Flags().String("node-memory", "", "the node's memory for -f, such as 16Gi (default: this machine's)")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if len(args) > 0 && isManifest(args[0]) {
			return fmt.Errorf("%q is a file; to plan a manifest, put -f before it", args[0])
		}
		key, err := podKey(args)
		if err != nil {
			return err
		}
		cfg, err := config.Source{Flags: cmd.Flags()}.Load()
		switch {
		case err != nil:
			return err
		case len(*files) == 0 && *memory != "":
			return errors.New("--node-memory goes with -f; the daemon knows its node's memory")
		case len(*files) == 0:
			return a.planLive(cmd, out, key)
		}
		capacity, err := nodeMemory(*memory)
		if err != nil {
			return err
		}
		plans, err := planFiles(*files, cmd.InOrStdin(), key, cfg, capacity)
		if err != nil {
			return err
		}
		return show(cmd, out, plans, view.PodPlans)
	}
	return cmd
}

func (a *app) planLive(cmd *cobra.Command, out *format, key string) error {
	ctx, client := cmd.Context(), a.client()
	status, err := client.Status(ctx)
	if err != nil {
		return fmt.Errorf("%w\n`lastout plan -f FILE` plans manifests without the daemon", err)
	}
	if key == "" {
		plan, err := client.NodePlan(ctx)
		if err != nil {
			return err
		}
		return show(cmd, out, plan, func(plan control.NodePlan, style render.Style) string {
			return view.NodePlan(plan, style) + view.Caveats(status, true, style)
		})
	}
	plan, err := client.PodPlan(ctx, key)
	if err != nil {
		return err
	}
	return show(cmd, out, []control.PodPlan{plan}, func(plans []control.PodPlan, style render.Style) string {
		return view.PodPlans(plans, style) + view.Caveats(status, false, style)
	})
}

func planFiles(files []string, stdin io.Reader, key string, cfg config.Config, capacity int64) ([]control.PodPlan, error) {
	var plans []control.PodPlan
	for _, file := range files {
		pods, err := readManifests(file, stdin)
		if err != nil {
			return nil, err
		}
		for _, pod := range pods {
			if key == "" || pod.Key() == key {
				plans = append(plans, control.NewPodPlan(pod, cfg.Policy(), capacity))
			}
		}
	}
	if len(plans) == 0 {
		return nil, fmt.Errorf("the manifests hold no pod or workload %q; leave the name out to see them all", key)
	}
	if !cfg.OOM.Enabled {
		for _, plan := range plans {
			for _, c := range plan.Containers {
				if c.OOMScore != nil {
					c.OOMScore.After, c.OOMScore.Why = c.OOMScore.Before, "switched off by oom.enabled"
				}
			}
		}
	}
	return plans, nil
}

func isManifest(arg string) bool {
	_, err := os.Stat(arg)
	return err == nil && slices.Contains([]string{".yaml", ".yml", ".json"}, filepath.Ext(arg))
}

func readManifests(file string, stdin io.Reader) ([]shutdown.Pod, error) {
	if file == "-" {
		return kube.ReadManifests("standard input", stdin)
	}
	f, err := os.Open(file)
	if err != nil {
		return nil, fmt.Errorf("read a manifest: %w", err)
	}
	defer func() { _ = f.Close() }()
	return kube.ReadManifests(file, f)
}

// nodeMemory reads --node-memory as a Kubernetes quantity, also in the spellings
// "16GiB" and "16 GB".
func nodeMemory(text string) (int64, error) {
	if text == "" {
		capacity, err := oom.Capacity("/proc")
		if err != nil {
			return 0, fmt.Errorf("%w; give --node-memory", err)
		}
		return capacity, nil
	}
	quantity, err := resource.ParseQuantity(strings.TrimSuffix(strings.ReplaceAll(text, " ", ""), "B"))
	if size := quantity.AsApproximateFloat64(); err != nil || size < 1<<20 || size > 1<<60 {
		return 0, fmt.Errorf("--node-memory %q is not the size of a node's memory; write it with a unit, as in 16Gi", text)
	}
	return quantity.Value(), nil
}
