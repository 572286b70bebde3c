package cri_test

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"testing"
	"time"

	"github.com/lastout/lastout/cri"
)

// TestKernelExits waits for real processes, with folders for /proc and the cgroups.
func TestKernelExits(t *testing.T) {
	const inside, own, pause = "0::/../pod/crio-abc.scope\n", "cgroup/pod/crio-abc.scope/container/cgroup.procs", "cgroup/pod/pause/cgroup.procs"
	type outcome string
	const gone, waits, unseen outcome = "gone", "waits", "unseen"
	const before, during, never = "before", "during", "never"
	tests := map[string]struct {
		ends, membership string
		files            map[string]string
		want             outcome
	}{
		"exits":                          {during, inside, map[string]string{own: ""}, gone},
		"runs on":                        {never, inside, map[string]string{own: ""}, waits},
		"leaves a child":                 {during, inside, map[string]string{own: "77\n", pause: "76\n"}, waits},
		"the pid is another's":           {never, "0::/system.slice/x.service\n", map[string]string{own: "", pause: "76\n"}, unseen},
		"already gone":                   {before, "", map[string]string{pause: "76\n"}, gone},
		"already gone, but for a child":  {before, "", map[string]string{own: "77\n"}, waits},
		"in another pid namespace on v2": {before, "", map[string]string{pause: "0\n"}, unseen},
		"in another pid namespace on v1": {before, "", map[string]string{own: "", pause: ""}, unseen},
		"no cgroups in sight":            {before, "", nil, unseen},
	}
	for name, tt := range tests {
		t.Run(name, func(t *testing.T) {
			cmd := exec.Command("sleep", "600")
			must(t, cmd.Start())
			kill := func() { _ = cmd.Process.Kill() }
			defer func() { kill(); _ = cmd.Wait() }()

			root := t.TempDir()
			write := func(name, text string) {
				name = filepath.Join(root, name)
				must(t, os.MkdirAll(filepath.Dir(name), 0o755))
				must(t, os.WriteFile(name, []byte(text), 0o644))
			}
			write(fmt.Sprintf("proc/%d/cgroup", cmd.Process.Pid), tt.membership)
			for name, text := range tt.files {
				write(name, text)
			}
			switch tt.ends {
			case before:
				kill()
				_ = cmd.Wait()
			case during:
				defer time.AfterFunc(10*time.Millisecond, kill).Stop()
			}

			limit := time.Minute
			if tt.want == waits {
				limit = 100 * time.Millisecond
			}
			ctx, cancel := context.WithTimeout(t.Context(), limit)
			defer cancel()
			err := cri.KernelExits(filepath.Join(root, "proc"), filepath.Join(root, "cgroup")).
				Wait(ctx, cri.Process{ContainerID: "abc", PID: cmd.Process.Pid, Cgroup: "pod/crio-abc.scope"})
			got := unseen
			if err == nil {
				got = gone
			} else if errors.Is(err, context.DeadlineExceeded) {
				got = waits
			}
			if got != tt.want {
				t.Errorf("got %s (%v), want %s", got, err, tt.want)
			}
		})
	}
}
