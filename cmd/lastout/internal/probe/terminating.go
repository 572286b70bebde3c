package probe

import (
	"context"
	"fmt"
	"slices"
	"sync"

	"github.com/lastout/lastout/daemon/config"
	"github.com/lastout/lastout/daemon/host"
	"github.com/lastout/lastout/shutdown"
)

// Terminating names the deleted pods that still run a container. Only the API
// server knows of deletions, so the list is empty if it does not answer.
func Terminating(ctx context.Context, root, runtimeSocket string, cfg config.Config) ([]string, error) {
	kubelet, _ := within(ctx, host.New(root, quiet).Kubelet) // without it, the config may still name the credentials
	specs, _ := within(ctx, apiClient(root, cfg, kubelet).List)
	deleted := slices.DeleteFunc(specs, func(spec shutdown.Pod) bool { return !spec.Deleted })
	if len(deleted) == 0 {
		return nil, nil
	}
	live, err := within(ctx, func(ctx context.Context) (map[string]shutdown.Pod, error) {
		return livePods(ctx, root, runtimeSocket)
	})
	if err != nil {
		return nil, fmt.Errorf("list the runtime's pods: %w", err)
	}
	var keys []string
	for _, spec := range deleted {
		if live[spec.UID].Running() {
			keys = append(keys, spec.Key())
		}
	}
	return keys, nil
}

func livePods(ctx context.Context, root, socket string) (map[string]shutdown.Pod, error) {
	client, err := runtimeClient(root, socket)
	if err != nil {
		return nil, err
	}
	defer func() { _ = client.Close() }()

	pods := map[string]shutdown.Pod{}
	watching, stop := context.WithCancel(ctx)
	var wg sync.WaitGroup
	wg.Go(func() {
		client.Watch(watching, func(changed []shutdown.Pod, gone []string) {
			for _, pod := range changed {
				pods[pod.UID] = pod
			}
			for _, uid := range gone {
				delete(pods, uid)
			}
		})
	})
	err = client.Refresh(ctx)
	stop()
	wg.Wait()
	return pods, err
}
