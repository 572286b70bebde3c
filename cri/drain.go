package cri

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"time"

	"golang.org/x/sys/unix"
	"google.golang.org/grpc/status"
	runtimeapi "k8s.io/cri-api/pkg/apis/runtime/v1"

	"github.com/lastout/lastout/shutdown"
)

// drainTimeout bounds a drain action, which starts a drain and need not wait for its end.
const drainTimeout = 10 * time.Second

// RunDrain carries out a sidecar's drain action. As with a hook, no error quotes
// its command, its path or what the pod answered.
func (c *Client) RunDrain(ctx context.Context, sandboxID, id string, drain shutdown.Drain) error {
	if drain.Signal != "" {
		return c.signalDrain(ctx, id, drain.Signal)
	}
	if err := c.awaitServing(ctx); err != nil {
		return err
	}
	limited, cancel := context.WithTimeout(ctx, drainTimeout)
	defer cancel()
	var err error
	if drain.HTTP != nil {
		err = c.httpDrain(limited, sandboxID, *drain.HTTP)
	} else {
		err = c.execDrain(limited, id, drain.Exec)
	}
	// The runtime is told the deadline, and may act on it just before our own timer.
	if deadline, _ := limited.Deadline(); err != nil && !time.Now().Before(deadline) {
		return fmt.Errorf("it had not ended after %s", drainTimeout)
	}
	return cmp.Or(ctx.Err(), err)
}

func (c *Client) signalDrain(ctx context.Context, id, name string) error {
	signal := unix.SignalNum(name)
	if signal == 0 {
		return fmt.Errorf("there is no signal %q", name)
	}
	err := c.Send(id, signal)
	// A daemon that has just resumed has yet to learn the instance's pid.
	if errors.Is(err, errOutOfSight) && c.Refresh(ctx) == nil {
		err = c.Send(id, signal)
	}
	return err
}

func (c *Client) execDrain(ctx context.Context, id string, command []string) error {
	reply, err := c.runtime.ExecSync(ctx, &runtimeapi.ExecSyncRequest{ContainerId: id, Cmd: command, Timeout: int64(drainTimeout / time.Second)})
	switch {
	case err != nil:
		// The runtime's own message repeats the command.
		return status.Error(status.Code(err), "the runtime could not run the command; check that the image has it")
	case reply.GetExitCode() != 0:
		return fmt.Errorf("the command exited with code %d", reply.GetExitCode())
	}
	return nil
}

// httpDrain sends one request down one connection into the pod, so neither the
// path nor a redirect can lead anywhere else.
func (c *Client) httpDrain(ctx context.Context, sandboxID string, drain shutdown.DrainRequest) error {
	req, err := http.NewRequest(cmp.Or(drain.Method, http.MethodPost), fmt.Sprintf("http://localhost:%d%s", drain.Port, drain.Path), nil)
	if err != nil {
		return errors.New("its method or path is not valid")
	}
	req.Close = true
	req.Header.Set("User-Agent", "lastout")
	conn, err := c.dialPod(ctx, sandboxID, drain.Port)
	if err != nil {
		return err
	}
	defer func() { _ = conn.Close() }()
	defer context.AfterFunc(ctx, func() { _ = conn.Close() })()
	var reply *http.Response
	if err = req.Write(conn); err == nil {
		reply, err = http.ReadResponse(bufio.NewReader(io.LimitReader(conn, maxHookHeader)), req)
	}
	if err != nil {
		return fmt.Errorf("the request to port %d got no valid answer; check that the sidecar listens there, on loopback", drain.Port)
	}
	// A handler may send its status first, and give up its work if the client hangs up.
	_, _ = io.Copy(io.Discard, reply.Body)
	_ = reply.Body.Close()
	if reply.StatusCode/100 != 2 {
		return fmt.Errorf("port %d answered with status %d", drain.Port, reply.StatusCode)
	}
	return nil
}
