package host

import (
	"context"
	"slices"
	"strings"

	"github.com/prometheus/procfs"
)

// kubeletProcess finds the running kubelet. It reads /proc, so it also finds
// one whose unit has an unusual name, and needs no systemd.
func (h *Host) kubeletProcess(ctx context.Context) (launch kubeletLaunch, running bool) {
	proc, err := procfs.NewFS(h.path("/proc"))
	if err != nil {
		return launch, false // an image being built has none
	}
	var kubeletPID int
	var runtimeUnits []string
	// A read fails if the process has just exited, and what it returns then matches nothing.
	processes, _ := proc.AllProcs()
	for _, p := range processes {
		name, _ := p.Comm()
		isRuntime := name == "containerd" || name == "crio"
		if !isRuntime && name != "kubelet" && name != "k3s-server" && name != "k3s-agent" {
			continue
		}
		cgroups, _ := p.Cgroups()
		unit, contained := kubeletCgroupUnit(cgroups)
		switch args, _ := p.CmdLine(); {
		case contained || len(args) == 0:
		case isRuntime:
			runtimeUnits = append(runtimeUnits, unit)
		case !running || (launch.unit == "" && unit != ""):
			// One in a unit wins over, say, somebody's "kubelet --version".
			launch, running, kubeletPID = kubeletLaunch{unit: unit, args: args}, true, p.PID
		}
	}
	if running && launch.unit == "" {
		// With --kubelet-cgroups, the kubelet leaves its unit's cgroup.
		if u, err := h.systemd.Unit(ctx, plainKubeletUnit); err == nil && u.MainPID == kubeletPID {
			launch.unit = plainKubeletUnit
		}
	}
	launch.holdsRuntime = launch.unit != "" && slices.Contains(runtimeUnits, launch.unit)
	return launch, running
}

// kubeletCgroupUnit returns a process's service, if any, and whether the process
// is in a container: a pod may run a kubelet of its own, or another program of
// that name.
func kubeletCgroupUnit(cgroups []procfs.Cgroup) (unit string, contained bool) {
	for _, cgroup := range cgroups {
		if len(cgroup.Controllers) > 0 && !slices.Contains(cgroup.Controllers, "name=systemd") {
			continue
		}
		for part := range strings.SplitSeq(cgroup.Path, "/") {
			isScope := strings.HasSuffix(part, ".scope") && !strings.HasPrefix(part, "session-")
			if isScope || strings.Contains(part, "kubepods") || part == "docker" {
				return "", true
			}
			if unit == "" && strings.HasSuffix(part, ".service") {
				unit = part
			}
		}
	}
	return unit, false
}
