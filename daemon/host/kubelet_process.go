package host

import (
	"context"
	"os"
	"path"
	"slices"
	"strconv"
	"strings"
)

// kubeletProcess finds the running kubelet. It reads /proc, so it also finds
// one whose unit has an unusual name, and needs no systemd.
func (h *Host) kubeletProcess(ctx context.Context) (launch kubeletLaunch, running bool) {
	entries, err := os.ReadDir(h.path("/proc"))
	if err != nil {
		return launch, false // an image being built has none
	}
	var kubeletPID int
	var runtimeUnits []string
	for _, e := range entries {
		pid, err := strconv.Atoi(e.Name())
		if err != nil {
			continue
		}
		read := func(name string) string {
			text, _ := os.ReadFile(h.path(path.Join("/proc", e.Name(), name))) // it may have just exited
			return strings.TrimRight(string(text), "\n\x00")
		}
		name := read("comm")
		isRuntime := name == "containerd" || name == "crio"
		if !isRuntime && name != "kubelet" && name != "k3s-server" && name != "k3s-agent" {
			continue
		}
		unit, contained := kubeletCgroupUnit(read("cgroup"))
		switch cmdline := read("cmdline"); {
		case contained || cmdline == "":
		case isRuntime:
			runtimeUnits = append(runtimeUnits, unit)
		case !running || (launch.unit == "" && unit != ""):
			// One in a unit wins over, say, somebody's "kubelet --version".
			launch, running, kubeletPID = kubeletLaunch{unit: unit, args: strings.Split(cmdline, "\x00")}, true, pid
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

// kubeletCgroupUnit reads /proc/PID/cgroup. It returns the process's service,
// if any, and whether the process is in a container: a pod may run a kubelet of
// its own, or name a program so.
func kubeletCgroupUnit(text string) (unit string, contained bool) {
	for line := range strings.Lines(text) {
		fields := strings.SplitN(strings.TrimSpace(line), ":", 3)
		if len(fields) < 3 || (fields[1] != "" && fields[1] != "name=systemd") {
			continue
		}
		for part := range strings.SplitSeq(fields[2], "/") {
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
