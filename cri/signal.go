package cri

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/moby/sys/signal"
	"golang.org/x/sys/unix"
	runtimeapi "k8s.io/cri-api/pkg/apis/runtime/v1"

	"github.com/lastout/lastout/internal/cgroup"
	"github.com/lastout/lastout/shutdown"
)

// killWait is how long a kill through the kernel gets before the runtime is asked too.
const killWait = time.Second

// Signaller is an [Exits] that can also signal a container's processes. The runtime
// starts a helper for each signal, which takes a busy node a second or more, and
// sends none while it is down.
type Signaller interface {
	// Others lists the container's processes but the first.
	Others(Process) []int
	// Handles reports whether the first process takes notice of a signal.
	Handles(Process, syscall.Signal) bool
	// Signal signals one of the container's processes. It returns
	// [os.ErrProcessDone] if that has gone.
	Signal(p Process, pid int, sig syscall.Signal) error
}

// errOutOfSight means that only the runtime can signal an instance.
var errOutOfSight = errors.New("the host cannot signal this container's processes")

// Reach says which of a container's processes get its stop signal.
type Reach int

const (
	// First is the first process, as from the runtime.
	First Reach = iota
	// Heard is the first process if that handles the signal, and else every process.
	Heard
	// Unheard is for a signal that the first process has had: every process gets
	// it if that one does not handle it, and otherwise none.
	Unheard
)

func (c *Client) inSight(id string) (Signaller, Process, syscall.Signal, error) {
	k, able := c.exits.(Signaller)
	in, _ := c.known.instance(id)
	if !able || in.pid == 0 || in.opaque {
		return nil, Process{}, 0, errOutOfSight
	}
	return k, Process{ContainerID: id, PID: in.pid, Cgroup: in.cgroup}, in.stopSignal, nil
}

// Located reports whether the runtime has described an instance, which a signal
// through the kernel needs.
func (c *Client) Located(id string) bool {
	in, _ := c.known.instance(id)
	return in.pid != 0 || in.opaque || in.state != shutdown.Absent
}

// Send signals an instance's first process through the kernel.
func (c *Client) Send(id string, sig syscall.Signal) error {
	k, p, _, err := c.inSight(id)
	if err != nil {
		return err
	}
	return k.Signal(p, p.PID, sig)
}

// SendStop sends an instance its stop signal through the kernel, and reports whether
// every process of it has now had SIGTERM. After any error but [os.ErrProcessDone]
// nothing was sent, and the runtime has to be asked.
func (c *Client) SendStop(id string, reach Reach) (whole bool, err error) {
	k, p, sig, err := c.inSight(id)
	if err != nil || sig == 0 {
		return false, errOutOfSight
	}
	// Listed first, so that a process started to handle the signal does not get it.
	var others []int
	all := false
	if reach != First {
		others, all = k.Others(p), !k.Handles(p, sig)
	}
	if reach != Unheard {
		if err := k.Signal(p, p.PID, sig); err != nil {
			return false, err
		}
	}
	if all {
		signalEach(k, p, others, sig)
	}
	return reach != First && sig == syscall.SIGTERM && (all || len(others) == 0), nil
}

// LacksHandler reports whether an instance's first process is seen to have no
// handler for its stop signal. The kernel drops such a signal to a container's PID 1.
func (c *Client) LacksHandler(id string) bool {
	k, p, sig, err := c.inSight(id)
	if host, ok := k.(kernel); ok && err == nil && host.isTini(p) {
		return false
	}
	return err == nil && sig != 0 && !k.Handles(p, sig)
}

// isTini goes by the name. tini takes its signals with sigtimedwait, during which its status shows
// them as neither caught nor blocked, and only the right to trace it would show that call.
func (k kernel) isTini(p Process) bool {
	comm, _ := os.ReadFile(filepath.Join(k.proc, strconv.Itoa(p.PID), "comm")) // one that has gone has no name
	name, _, _ := strings.Cut(strings.TrimSpace(string(comm)), "-")
	return name == "tini" || string(comm) == "docker-init\n"
}

// Terminate sends SIGTERM to those of an instance's processes that its stop signal
// did not bring one, and reports whether there were any.
func (c *Client) Terminate(id string) bool {
	k, p, sig, err := c.inSight(id)
	if err != nil {
		return false
	}
	pids := k.Others(p)
	if sig != syscall.SIGTERM {
		pids = append(pids, p.PID)
	}
	return signalEach(k, p, pids, syscall.SIGTERM)
}

func signalEach(k Signaller, p Process, pids []int, sig syscall.Signal) (sent bool) {
	for _, pid := range pids {
		sent = k.Signal(p, pid, sig) == nil || sent
	}
	return sent
}

// killDirectly kills an instance through the kernel, and reports whether it has gone.
func (c *Client) killDirectly(ctx context.Context, id string) bool {
	k, p, _, err := c.inSight(id)
	if err != nil || k.Signal(p, p.PID, syscall.SIGKILL) != nil {
		return false
	}
	ctx, cancel := context.WithTimeout(ctx, killWait)
	defer cancel()
	return c.exits.Wait(ctx, p) == nil
}

// stopSignal returns the signal that the runtime would stop a container with, or 0
// if that cannot be told. A runtime too old to state it goes by the image alone.
func (c *Client) stopSignal(ctx context.Context, s *runtimeapi.ContainerStatus) syscall.Signal {
	name := strings.NewReplacer("SIGNAL_", "", "PLUS", "+", "MINUS", "-").Replace(s.GetStopSignal().String())
	if s.GetStopSignal() == runtimeapi.Signal_SIGNAL_RUNTIME_DEFAULT {
		request := &runtimeapi.ImageStatusRequest{Image: &runtimeapi.ImageSpec{Image: s.GetImageRef()}, Verbose: true}
		reply, _ := runtimeapi.NewImageServiceClient(c.conn).ImageStatus(ctx, request) // without it there is no spec
		// The spec holds the image's environment, so a decoding error is dropped too.
		var info struct {
			ImageSpec *struct{ Config struct{ StopSignal string } }
		}
		if json.Unmarshal([]byte(reply.GetInfo()["info"]), &info) != nil || info.ImageSpec == nil {
			return 0
		}
		name = cmp.Or(info.ImageSpec.Config.StopSignal, "SIGTERM")
	}
	sig, _ := signal.ParseSignal(name)
	return max(sig, 0)
}

func (k kernel) Others(p Process) []int {
	if p.Cgroup == "" {
		return nil
	}
	pids, _ := cgroup.Pids(filepath.Join(k.cgroups, p.Cgroup)) // what cannot be listed cannot be signalled
	return slices.DeleteFunc(pids, func(pid int) bool { return pid == p.PID || pid == 0 })
}

// Handles counts a blocked signal too, since the process may read it from a signalfd.
// In doubt the answer is yes, which leaves the other processes alone.
func (k kernel) Handles(p Process, sig syscall.Signal) bool {
	status, err := os.ReadFile(filepath.Join(k.proc, strconv.Itoa(p.PID), "status"))
	for line := range strings.Lines(string(status)) {
		if name, hex, _ := strings.Cut(line, ":"); name == "SigCgt" || name == "SigBlk" {
			if mask, _ := strconv.ParseUint(strings.TrimSpace(hex), 16, 64); mask>>(sig-1)&1 == 1 {
				return true
			}
		}
	}
	return err != nil
}

// Signal checks that the pid is still the container's.
func (k kernel) Signal(p Process, pid int, sig syscall.Signal) error {
	if err := k.checkNamespace(); err != nil {
		return err
	}
	p.PID = pid
	fd, err := unix.PidfdOpen(pid, 0)
	if errors.Is(err, unix.ESRCH) && k.checkVisible(p) == nil {
		return os.ErrProcessDone
	} else if err != nil {
		return err
	}
	defer func() { _ = unix.Close(fd) }()
	switch belongs := k.belongs(p); {
	case exited(uintptr(fd)):
		return os.ErrProcessDone
	case !belongs:
		return errOutOfSight
	}
	return unix.PidfdSendSignal(fd, sig, nil, 0)
}
