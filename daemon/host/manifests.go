package host

import (
	"os"
	"path/filepath"
	"syscall"
	"time"
)

// ManifestsChanged returns when a static pod's manifest was last written, moved or
// removed. path is the kubelet's staticPodPath: a directory, or one file.
func (h *Host) ManifestsChanged(path string) (last time.Time) {
	if path == "" {
		return last
	}
	path = h.root.Path(path)
	names := []string{path}
	entries, _ := os.ReadDir(path) // a file has none
	for _, e := range entries {
		names = append(names, filepath.Join(path, e.Name()))
	}
	for _, name := range names {
		// Unlike the time of modification, this one cannot be kept by a copy.
		var stat syscall.Stat_t
		if err := syscall.Stat(name, &stat); err == nil && time.Unix(stat.Ctim.Unix()).After(last) {
			last = time.Unix(stat.Ctim.Unix())
		}
	}
	return last
}
