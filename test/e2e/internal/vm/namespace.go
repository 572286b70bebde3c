//go:build e2e

package vm

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strconv"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// keeperScript is the first process of the machine's network and PID namespaces. It ends when its standard input
// closes, which happens however the owner dies, and the kernel then kills everything else in them.
const keeperScript = `read -r keep && exec sleep infinity`

// lock waits until no other machine uses the cache directory.
func lock() (*os.File, error) {
	if err := os.MkdirAll(CacheDir(), 0o755); err != nil {
		return nil, err
	}
	file, err := os.Create(filepath.Join(CacheDir(), "lock"))
	if err != nil {
		return nil, err
	}
	if err = unix.Flock(int(file.Fd()), unix.LOCK_EX|unix.LOCK_NB); err != nil {
		fmt.Fprintln(os.Stderr, "waiting for another machine to end; to end it: go run -tags e2e ./test/e2e/node down")
		err = unix.Flock(int(file.Fd()), unix.LOCK_EX)
	}
	if err != nil {
		return nil, errors.Join(err, file.Close())
	}
	return file, nil
}

// startKeeper creates the namespaces. The keeper inherits the lock, which therefore lasts as long as the machine.
func (m *Machine) startKeeper(held *os.File) error {
	cmd := exec.Command("sh", "-c", keeperScript)
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true, Cloneflags: unix.CLONE_NEWNET | unix.CLONE_NEWPID}
	cmd.ExtraFiles = []*os.File{held}
	var err error
	if m.leash, err = cmd.StdinPipe(); err != nil {
		return err
	}
	if err := cmd.Start(); err != nil {
		return fmt.Errorf("create namespaces (this needs root): %w", err)
	}
	if err := track("keeper", cmd); err != nil {
		return err
	}
	m.keeper = tracked("keeper")
	// The route is where the API server looks for the kubelet.
	_, err = m.Beside("sh", "-c", "ip link set lo up && ip route add local 10.0.2.15/32 dev lo src 127.0.0.1")
	return err
}

// startTime tells a process from a later one with the same id. It is empty once the process has ended.
func startTime(pid int) string {
	stat, err := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid))
	if err != nil {
		return ""
	}
	fields := strings.Fields(string(stat[strings.LastIndexByte(string(stat), ')')+1:]))
	const state, threads, started = 0, 17, 19
	if len(fields) <= started || fields[state] == "Z" && fields[threads] == "1" {
		return ""
	}
	return fields[started]
}

// track notes a started process in a file, so that another program can attach to the machine.
func track(name string, cmd *exec.Cmd) error {
	note := fmt.Appendf(nil, "%d %s", cmd.Process.Pid, startTime(cmd.Process.Pid))
	go func() { _ = cmd.Wait() }() // only reaps: a failure shows in the process's log
	return os.WriteFile(runFile(name+".pid"), note, 0o644)
}

type process struct {
	pid     int
	started string
}

func (p process) running() bool { return p.started != "" && startTime(p.pid) == p.started }

func (p process) signal(signal syscall.Signal) error {
	if !p.running() {
		return nil
	}
	return unix.Kill(p.pid, signal)
}

func (p process) wait(what string, limit time.Duration) error {
	return poll(limit, what, func() error {
		if p.running() {
			return errors.New("still running")
		}
		return nil
	})
}

// tracked returns the process noted under a name, or one that is not running.
func tracked(name string) process {
	note, _ := os.ReadFile(runFile(name + ".pid"))
	id, started, _ := strings.Cut(string(note), " ")
	pid, _ := strconv.Atoi(id)
	return process{pid, started}
}

// process returns one of this machine's processes. Once the keeper has gone, the notes may be the next machine's.
func (m *Machine) process(name string) process {
	if p := tracked(name); m.keeper.running() {
		return p
	}
	return process{}
}

// inside calls f on a thread whose sockets and children belong to the machine's namespaces.
func (m *Machine) inside(f func() error) error {
	if !m.keeper.running() {
		return errors.New("no machine is up")
	}
	done := make(chan error)
	go func() {
		runtime.LockOSThread() // never unlocked, so the thread ends with this goroutine
		for _, kind := range []string{"net", "pid"} {
			fd, err := unix.Open(fmt.Sprintf("/proc/%d/ns/%s", m.keeper.pid, kind), unix.O_RDONLY|unix.O_CLOEXEC, 0)
			if err == nil {
				err = errors.Join(unix.Setns(fd, 0), unix.Close(fd))
			}
			if err != nil {
				done <- fmt.Errorf("enter the %s namespace: %w", kind, err)
				return
			}
		}
		done <- f()
	}()
	return <-done
}

func (m *Machine) dial(ctx context.Context, network, address string) (conn net.Conn, err error) {
	err = m.inside(func() error {
		conn, err = new(net.Dialer).DialContext(ctx, network, address)
		return err
	})
	return conn, err
}

// start runs a server beside the node, with its output in NAME.log.
func (m *Machine) start(name, program string, args ...string) error {
	log, err := os.OpenFile(runFile(name+".log"), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o644)
	if err != nil {
		return err
	}
	cmd := exec.Command(program, args...)
	cmd.Stdout, cmd.Stderr = log, log
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	if err := errors.Join(m.inside(cmd.Start), log.Close()); err != nil {
		return fmt.Errorf("start %s: %w", name, err)
	}
	return track(name, cmd)
}

// Beside runs a program of this host in the machine's network and returns its output.
func (m *Machine) Beside(program string, args ...string) (string, error) {
	ctx, cancel := context.WithTimeout(context.Background(), commandLimit)
	defer cancel()
	var stdout, stderr strings.Builder
	cmd := exec.CommandContext(ctx, program, args...)
	cmd.Stdout, cmd.Stderr = &stdout, &stderr
	err := m.inside(cmd.Start)
	if err == nil {
		err = cmd.Wait()
	}
	if err != nil {
		err = fmt.Errorf("%s %q: %w: %s", filepath.Base(program), args, err, &stderr)
	}
	return stdout.String(), err
}
