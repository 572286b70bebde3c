package probe

import (
	"context"

	"github.com/lastout/lastout/daemon/config"
	"github.com/lastout/lastout/daemon/host"
	"github.com/lastout/lastout/daemon/kube"
)

// Rejections returns the pods that the kubelet would fail if it restarted now.
func Rejections(ctx context.Context, root string, cfg config.Config) ([]kube.Rejection, error) {
	kubelet, _ := within(ctx, host.New(root, quiet).Kubelet) // without it, the config may still name the credentials
	return within(ctx, apiClient(root, cfg, kubelet).Rejections)
}
