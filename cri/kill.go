package cri

import (
	"context"
	"time"

	"golang.org/x/sys/unix"
)

// killWait is how long a kill through the kernel gets before the runtime is asked too.
const killWait = time.Second

// killer is an [Exits] that can also send SIGKILL.
type killer interface {
	kill(Process) bool
}

// killDirectly kills an instance through the kernel, and reports whether it has
// gone. A busy runtime takes a second or more to start its kill helper, and that
// second would come out of the sidecars' reserve. A hung one never does.
func (c *Client) killDirectly(ctx context.Context, id string) bool {
	k, able := c.exits.(killer)
	in, _ := c.known.instance(id)
	p := Process{ContainerID: id, PID: in.pid, Cgroup: in.cgroup}
	if !able || in.pid == 0 || in.opaque || !k.kill(p) {
		return false
	}
	ctx, cancel := context.WithTimeout(ctx, killWait)
	defer cancel()
	return c.exits.Wait(ctx, p) == nil
}

// kill signals the container's first process, if that pid is still the container's.
func (k kernel) kill(p Process) bool {
	if k.checkNamespace() != nil {
		return false
	}
	fd, err := unix.PidfdOpen(p.PID, 0)
	if err != nil {
		return false
	}
	defer func() { _ = unix.Close(fd) }()
	return k.belongs(p) && unix.PidfdSendSignal(fd, unix.SIGKILL, nil, 0) == nil
}
