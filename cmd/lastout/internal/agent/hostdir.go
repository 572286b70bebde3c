package agent

import (
	"context"
	"fmt"
	"path"
	"slices"
)

const (
	// DefaultHostDir is where the binary and the config go unless the chart names a place.
	DefaultHostDir = "/opt/lastout"
	// cosHostDir takes its place on Container-Optimized OS, where /opt is read-only
	// and /var runs no programs.
	cosHostDir = "/home/kubernetes/bin/lastout"
)

// hostDirs returns the places to install in, best first. One that the
// administrator chose has no stand-in.
func hostDirs(chosen string) []string {
	if chosen == DefaultHostDir {
		return []string{DefaultHostDir, cosHostDir}
	}
	return []string{chosen}
}

// usableDir returns the one of dirs that is installed in already, or else the first
// in which the host runs this binary. A stand-in's parent must exist.
func (r *remote) usableDir(ctx context.Context, dirs []string) (string, error) {
	if installed := r.Installation().Dir; slices.Contains(dirs, installed) {
		return installed, nil
	}
	err := r.execCopy(ctx, dirs[0], "version")
	if err == nil {
		return dirs[0], nil
	}
	for _, dir := range dirs[1:] {
		if r.exec(ctx, "/bin/sh", "-c", `test -d "$0"`, path.Dir(dir)) == nil && r.execCopy(ctx, dir, "version") == nil {
			return dir, nil
		}
	}
	return "", fmt.Errorf("cannot run a program from %s: %w; set the chart's gate.hostDir to a directory that is writable and allows programs", dirs[0], err)
}
