package cri

import (
	"context"
	"errors"
	"fmt"
	"path"
	"strconv"
	"time"

	"google.golang.org/protobuf/proto"
	runtimeapi "k8s.io/cri-api/pkg/apis/runtime/v1"
)

// Stop sends a container its stop signal, and SIGKILL after timeout, which is
// rounded up to whole seconds; a timeout of 0 kills at once. It returns when the
// container has stopped, and fails at once while the runtime is down.
func (c *Client) Stop(ctx context.Context, id string, timeout time.Duration) error {
	if timeout <= 0 && c.killDirectly(ctx, id) {
		return nil
	}
	seconds := int64(max(timeout, 0) / time.Second)
	if timeout%time.Second > 0 {
		seconds++
	}
	_, err := c.runtime.StopContainer(ctx, &runtimeapi.StopContainerRequest{ContainerId: id, Timeout: seconds})
	return unlessGone(err, "stop container", id)
}

// StopSandbox kills what is left of a pod and takes down its network.
func (c *Client) StopSandbox(ctx context.Context, id string) error {
	// Polling watches containers only, so it would not see this change.
	defer c.Poke()
	_, err := c.runtime.StopPodSandbox(ctx, &runtimeapi.StopPodSandboxRequest{PodSandboxId: id})
	return unlessGone(err, "stop sandbox", id)
}

// Remove deletes a container, and kills it if it still runs.
func (c *Client) Remove(ctx context.Context, containerID string) error {
	_, err := c.runtime.RemoveContainer(ctx, &runtimeapi.RemoveContainerRequest{ContainerId: containerID})
	return unlessGone(err, "remove container", containerID)
}

func unlessGone(err error, action, id string) error {
	if err == nil || notFound(err) {
		return nil
	}
	return fmt.Errorf("%s %s: %w", action, id, err)
}

// Recreate starts a new instance of a container from the marshalled
// CreateContainerRequest of an earlier one, numbered ahead attempts later, so that
// the kubelet takes it for a restart of its own.
func (c *Client) Recreate(ctx context.Context, request []byte, ahead uint32) (id string, err error) {
	var req runtimeapi.CreateContainerRequest
	if err := proto.Unmarshal(request, &req); err != nil {
		return "", fmt.Errorf("read the request to create a container: %w", err)
	}
	config := req.GetConfig()
	if config.GetMetadata() == nil {
		return "", errors.New("the request to create a container names none")
	}
	config.Metadata.Attempt += ahead
	attempt := strconv.FormatUint(uint64(config.Metadata.Attempt), 10)
	if config.LogPath != "" {
		config.LogPath = path.Join(path.Dir(config.LogPath), attempt+".log")
	}
	if config.Annotations == nil {
		config.Annotations = map[string]string{}
	}
	config.Annotations[annotationRestarts] = attempt

	created, err := c.runtime.CreateContainer(ctx, &req)
	if err != nil {
		return "", fmt.Errorf("create container %q: %w", config.Metadata.Name, err)
	}
	defer c.Poke()
	id = created.GetContainerId()
	if _, err := c.runtime.StartContainer(ctx, &runtimeapi.StartContainerRequest{ContainerId: id}); err != nil {
		// Left behind, it would hold the name that the kubelet's next attempt needs.
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), queryTimeout)
		defer cancel()
		return "", errors.Join(fmt.Errorf("start container %q: %w", config.Metadata.Name, err), c.Remove(ctx, id))
	}
	return id, nil
}
