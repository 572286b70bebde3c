// Package cgroup finds a container's control group and the processes in it, on
// cgroup v1 and v2 and under both of the kubelet's cgroup drivers.
package cgroup

import (
	"bytes"
	"fmt"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
)

// maxPath is PATH_MAX. It also bounds a slice's expansion, which is quadratic.
const maxPath = 4096

// Dir turns the cgroupsPath of an OCI runtime spec into a directory below the
// root of the hierarchy. The result is never the root and never leaves it.
func Dir(cgroupsPath string) (string, error) {
	if len(cgroupsPath) > maxPath {
		return "", fmt.Errorf("cgroup path is longer than %d bytes", maxPath)
	}
	dir, absolute := strings.CutPrefix(cgroupsPath, "/")
	if !absolute {
		dir = systemdDir(cgroupsPath)
	}
	if !filepath.IsLocal(dir) || path.Clean(dir) == "." || slices.Contains(strings.Split(dir, "/"), "..") || strings.ContainsAny(dir, "\x00\n") {
		return "", fmt.Errorf("cgroup path %q is neither /directory nor slice:prefix:name", cgroupsPath)
	}
	return path.Clean(dir), nil
}

// systemdDir expands "a-b.slice:prefix:name" to
// "a.slice/a-b.slice/prefix-name.scope", or to "" if the form is another.
func systemdDir(unit string) string {
	parts := strings.Split(unit, ":")
	if len(parts) != 3 || parts[2] == "" || strings.Contains(unit, "/") {
		return ""
	}
	scope := parts[1] + "-" + parts[2] + ".scope"
	slice, ok := strings.CutSuffix(parts[0], ".slice")
	switch {
	case parts[0] == "":
		slice = "system"
	case !ok:
		return ""
	case slice == "-":
		return scope
	}
	var dir strings.Builder
	end := 0
	for word := range strings.SplitSeq(slice, "-") {
		if word == "" {
			return ""
		}
		end += len(word)
		dir.WriteString(slice[:end] + ".slice/")
		end++
	}
	return dir.String() + scope
}

// Hierarchy returns the directory that the results of [Dir] are relative to,
// given the host's /sys/fs/cgroup: itself on v2, one controller's mount on v1.
func Hierarchy(root string) string {
	if _, err := os.Stat(filepath.Join(root, "cgroup.controllers")); err == nil {
		return root
	}
	for _, controller := range []string{"memory", "pids", "systemd"} {
		if _, err := os.Stat(filepath.Join(root, controller)); err == nil {
			return filepath.Join(root, controller)
		}
	}
	return root
}

// Names reports whether the text of a /proc/PID/cgroup file puts the process in
// or below a cgroup whose name contains id. It does not compare whole paths,
// because a reader in a private cgroup namespace sees them relative to its own.
func Names(membership []byte, id string) bool {
	if id == "" {
		return false
	}
	for line := range bytes.Lines(membership) {
		_, dir, _ := bytes.Cut(line, []byte("/"))
		for name := range bytes.SplitSeq(dir, []byte("/")) {
			// CRI-O names its monitor's cgroup after the container too.
			if bytes.Contains(name, []byte(id)) && !bytes.HasPrefix(name, []byte("crio-conmon-")) {
				return true
			}
		}
	}
	return false
}
