package agent

import (
	"context"
	_ "embed" // for the scripts
	"fmt"
	"io"
	"log/slog"
	"os"
	"path"
	"path/filepath"
	"strings"
	"syscall"

	"github.com/lastout/lastout/daemon/control"
	"github.com/lastout/lastout/daemon/host"
)

var (
	//go:embed stage.sh
	stageScript string
	//go:embed purge.sh
	purgeScript string
)

// executor is the part of a [host.Host] that works from inside a pod.
type executor interface {
	Installation() host.Installation
	KubeletGated() bool
	Exec(ctx context.Context, output string, command []string) error
}

// remote changes the host from inside the pod, by having systemd run commands.
type remote struct {
	Options
	log  *slog.Logger
	host executor
	// pid is this process on the host, which reads the pod's files below /proc.
	pid int
}

func (r *remote) Installation() host.Installation { return r.host.Installation() }

func (r *remote) KubeletGated() bool { return r.host.KubeletGated() }

func (r *remote) Install(ctx context.Context) error {
	dir, err := r.usableDir(ctx, hostDirs(r.HostDir))
	if err != nil {
		return err
	}
	config := fmt.Sprintf("/proc/%d/root%s", r.pid, r.Daemon.Source.Path())
	return r.execCopy(ctx, dir, "agent", "install", "--host-dir", dir, "--config", config)
}

func (r *remote) Restore(ctx context.Context) error { return r.remove(ctx, "--keep-state") }

func (r *remote) Remove(ctx context.Context) error {
	switch found := r.Installation(); {
	case found.Dir != "":
		return r.remove(ctx)
	case found.Foreign != "":
		return nil // the state and logind's drop-in are the package's too
	}
	return r.exec(ctx, "/bin/sh", "-c", purgeScript, "purge", "")
}

// remove prefers the installed binary, which needs no room on the disk.
func (r *remote) remove(ctx context.Context, flags ...string) error {
	found, args := r.Installation(), append([]string{"agent", "remove"}, flags...)
	err := r.exec(ctx, append([]string{found.Binary()}, args...)...)
	if err == nil {
		return nil
	}
	r.log.Warn("the host's binary failed; trying the pod's", "error", err)
	return r.execCopy(ctx, found.Dir, args...)
}

// execCopy runs this process's binary on the host, from a temporary copy in dir.
func (r *remote) execCopy(ctx context.Context, dir string, args ...string) error {
	return r.exec(ctx, append([]string{"/bin/sh", "-c", stageScript, "stage", fmt.Sprintf("/proc/%d/exe", r.pid), dir}, args...)...)
}

// exec logs what the command printed. Its error is the last line of that.
func (r *remote) exec(ctx context.Context, command ...string) error {
	// The open file can be read even after the command has removed its directory.
	output, err := os.CreateTemp(r.Daemon.RunDir, "agent-*.log")
	if err != nil {
		return err
	}
	defer func() { _, _ = output.Close(), os.Remove(output.Name()) }()
	err = r.host.Exec(ctx, path.Join(control.DefaultRunDir, filepath.Base(output.Name())), command)
	text, _ := io.ReadAll(io.LimitReader(output, 1<<16)) // the result stands without it
	var last string
	for line := range strings.Lines(string(text)) {
		last = strings.TrimSpace(line)
		r.log.Info("on the host", "output", last)
	}
	if err != nil && last != "" {
		return fmt.Errorf("%s (%w)", last, err)
	}
	return err
}

// CheckMounts notices that removing the package, or an earlier release, has taken
// a directory away. Only a new container gets the new one.
func (r *remote) CheckMounts() error {
	for _, dir := range []string{r.Daemon.RunDir, r.Daemon.StateDir} {
		var stat syscall.Stat_t
		if err := syscall.Stat(dir, &stat); err != nil || stat.Nlink == 0 {
			return fmt.Errorf("%s was removed from the host; the container has to start again", dir)
		}
	}
	return nil
}
