package host

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"
)

const sharedUnit = "k3s.service"

// standIn is a child of the test that the host takes for k3s. It has one end of a connection, and of a pipe.
type standIn struct {
	*exec.Cmd
	client net.Conn
	log    *os.File
}

func startStandIn(t *testing.T, h *Host) standIn {
	listener, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
	noError(t, err)
	client, err := new(net.Dialer).DialContext(t.Context(), "tcp", listener.Addr().String())
	noError(t, err)
	accepted, err := listener.AcceptTCP()
	noError(t, err)
	served, err := accepted.File()
	noError(t, err)
	reader, writer, err := os.Pipe()
	noError(t, err)
	cmd := exec.Command("sleep", "60")
	cmd.ExtraFiles = []*os.File{served, reader}
	noError(t, cmd.Start())
	t.Cleanup(func() { _, _, _, _ = cmd.Process.Kill(), cmd.Wait(), client.Close(), writer.Close() })
	noError(t, errors.Join(listener.Close(), accepted.Close(), served.Close(), reader.Close()))

	plantFiles(t, h, gateProcess(cmd.Process.Pid, "k3s-server", "/system.slice/"+sharedUnit, "k3s server"))
	for _, name := range []string{"stat", "fd"} {
		file := fmt.Sprint("/proc/", cmd.Process.Pid, "/", name)
		noError(t, os.Symlink(file, h.path(file)))
	}
	return standIn{cmd, client, writer}
}

func (s standIn) wantEndedBySIGTERM(t *testing.T) {
	t.Helper()
	if err := s.Wait(); err == nil || !strings.Contains(err.Error(), syscall.SIGTERM.String()) {
		t.Errorf("it ended with %v", err)
	}
}

func (s standIn) wantPeersFreed(t *testing.T) {
	t.Helper()
	noError(t, s.client.SetDeadline(time.Now().Add(time.Minute)))
	if _, err := s.client.Read(make([]byte, 1)); !errors.Is(err, io.EOF) {
		t.Errorf("its client read %v, want the connection's end", err)
	}
	if size, err := unix.FcntlInt(s.log.Fd(), unix.F_GETPIPE_SZ, 0); size != pipeSize {
		t.Errorf("its pipe takes %d bytes (error: %v)", size, err)
	}
}

func TestFreezeLeavesTheUnitUpUntilTheEnd(t *testing.T) {
	for name, end := range map[string]struct {
		do    func(*Host, context.Context, string) error
		calls []string
	}{
		"the power goes":     {(*Host).EndFrozen, []string{"stop " + sharedUnit}},
		"the power stays on": {(*Host).Unfence, []string{"stop " + sharedUnit, "stop " + sharedUnit, "start " + sharedUnit}},
	} {
		t.Run(name, func(t *testing.T) {
			h, m := newBusManager(t)
			k3s := startStandIn(t, h)
			noError(t, h.Freeze(t.Context(), sharedUnit, time.Minute))
			m.wantCalls(t, "arm lastout-unfence-k3s-a.timer fail")
			if !h.frozen(k3s.Process.Pid) {
				t.Fatal("it is not frozen")
			}
			noError(t, h.Unmount(t.Context(), "/data", sharedUnit))
			m.wantCalls(t, "stop data.mount ignore-dependencies")
			noError(t, end.do(h, t.Context(), sharedUnit))
			m.wantCalls(t, end.calls...)
			k3s.wantEndedBySIGTERM(t)
		})
	}
}

func TestNobodyWaitsForAFrozenKubelet(t *testing.T) {
	h, _ := newBusManager(t)
	k3s := startStandIn(t, h)
	noError(t, h.freePeers(k3s.Process.Pid))
	k3s.wantPeersFreed(t)
}

func TestADescriptorThatHasJustClosedIsSkipped(t *testing.T) {
	h, _ := newBusManager(t)
	k3s := startStandIn(t, h)
	list := fmt.Sprint("/proc/", k3s.Process.Pid, "/fd")
	noError(t, os.Remove(h.path(list)))
	plantFiles(t, h, map[string]string{list + "/3": "", list + "/4": "", list + "/99": ""})
	noError(t, h.freePeers(k3s.Process.Pid))
	k3s.wantPeersFreed(t)
}

func TestFreezeStopsAUnitWithNoKubelet(t *testing.T) {
	h, m := newBusManager(t)
	noError(t, h.Freeze(t.Context(), sharedUnit, time.Minute))
	m.wantCalls(t, "arm lastout-unfence-k3s-a.timer fail", "stop "+sharedUnit)
}
