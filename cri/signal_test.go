package cri

import (
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"syscall"
	"testing"
)

func TestAKillReachesOnlyTheContainersOwnProcess(t *testing.T) {
	for membership, want := range map[string]syscall.Signal{
		"0::/pod/crio-abc.scope\n":     syscall.SIGKILL,
		"0::/system.slice/x.service\n": syscall.SIGTERM,
	} {
		cmd := exec.Command("sleep", "600")
		if err := cmd.Start(); err != nil {
			t.Fatal(err)
		}
		k := kernel{proc: t.TempDir()}
		dir := filepath.Join(k.proc, strconv.Itoa(cmd.Process.Pid))
		err := os.Mkdir(dir, 0o755)
		if err == nil {
			err = os.WriteFile(filepath.Join(dir, "cgroup"), []byte(membership), 0o644)
		}
		if err != nil {
			t.Error(err)
		}
		if k.Signal(Process{ContainerID: "abc"}, cmd.Process.Pid, syscall.SIGKILL) != nil {
			_ = cmd.Process.Signal(syscall.SIGTERM)
		}
		_ = cmd.Wait() // it ends by a signal either way
		if got := cmd.ProcessState.Sys().(syscall.WaitStatus).Signal(); got != want {
			t.Errorf("in %q: ended by %v, want %v", membership, got, want)
		}
	}
}

func TestAShellHasNoHandlerUntilItSetsATrap(t *testing.T) {
	for script, want := range map[string]bool{"echo; read x": false, "trap : TERM; echo; read x": true, "trap '' TERM; echo; read x": false} {
		cmd := exec.Command("sh", "-c", script)
		in, err := cmd.StdinPipe()
		out, outErr := cmd.StdoutPipe()
		if err := errors.Join(err, outErr, cmd.Start()); err != nil {
			t.Fatal(err)
		}
		if _, err := out.Read(make([]byte, 1)); err != nil {
			t.Error(err)
		}
		if got := (kernel{proc: "/proc"}).Handles(Process{PID: cmd.Process.Pid}, syscall.SIGTERM); got != want {
			t.Errorf("%q handles SIGTERM: %t, want %t", script, got, want)
		}
		_ = in.Close()
		_ = cmd.Wait() // its read fails
	}
}

func TestTiniIsKnownByItsName(t *testing.T) {
	for name, want := range map[string]bool{"tini": true, "tini-static": true, "docker-init": true, "tinitus": false, "sh": false} {
		k := kernel{proc: t.TempDir()}
		dir := filepath.Join(k.proc, "7")
		if err := errors.Join(os.Mkdir(dir, 0o755), os.WriteFile(filepath.Join(dir, "comm"), []byte(name+"\n"), 0o644)); err != nil {
			t.Fatal(err)
		}
		if got := k.isTini(Process{PID: 7}); got != want {
			t.Errorf("%s: got %t", name, got)
		}
	}
}
