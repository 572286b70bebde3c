package cri

import (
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
		if !k.kill(Process{ContainerID: "abc", PID: cmd.Process.Pid}) {
			_ = cmd.Process.Signal(syscall.SIGTERM)
		}
		_ = cmd.Wait() // it ends by a signal either way
		if got := cmd.ProcessState.Sys().(syscall.WaitStatus).Signal(); got != want {
			t.Errorf("in %q: ended by %v, want %v", membership, got, want)
		}
	}
}
