package oom

import (
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	"github.com/lastout/lastout/shutdown"
)

// use sets the sidecar's own memory and its file cache, in MiB.
func (h *host) use(own, cache int64) {
	dir := filepath.Join(strings.TrimPrefix(h.cgroups, h.root), sidecarCgroup)
	total, stat := "memory.current", "anon %d\nfile %d\nfile_mapped 0\n"
	if strings.HasSuffix(h.cgroups, "/memory") {
		total, stat = "memory.usage_in_bytes", "rss 0\ntotal_rss %d\ntotal_cache %d\ntotal_mapped_file 0\n"
	}
	h.write(filepath.Join(dir, total), fmt.Sprintln((own+cache)<<20))
	h.write(filepath.Join(dir, "memory.stat"), fmt.Sprintf(stat, own<<20, cache<<20))
}

func TestOnlyASmallSidecarIsProtected(t *testing.T) {
	for name, created := range map[string]int{"lowered while running": 995, "lowered at creation": 650} {
		t.Run(name, func(t *testing.T) {
			running(t, func(h *host) {
				h.process(1, sidecarCgroup, created)
				h.process(2, sidecarCgroup, 100) // by its own choice
				h.list("", "1\n2\n")
				h.use(200, 4000)
				h.set(created, 650)
				h.want(sweepInterval, 650, 100)

				h.use(3000, 0)
				h.want(sweepInterval, 995, 100)
				h.process(3, sidecarCgroup, created) // an exec
				h.list("", "1\n2\n3\n")
				h.use(250, 0)
				h.want(sweepInterval, 995, 100, 995)

				h.use(100, 0)
				h.want(sweepInterval, 650, 100, 650)
			})
		})
	}
}

func TestASidecarMayUseTwiceItsRequest(t *testing.T) {
	running(t, func(h *host) {
		h.process(1, sidecarCgroup, 940)
		h.list("", "1\n")
		h.use(2000, 0)
		h.Set(shutdown.Pod{UID: "u", Containers: []shutdown.Container{
			{Name: "proxy", MemoryRequest: 1 << 30, Instance: shutdown.Instance{State: shutdown.Running, Cgroup: sidecarCgroup}},
		}}, []Score{{Container: "proxy", Known: true, Before: 940, After: 500}})
		h.want(0, 500)
		h.use(2100, 0)
		h.want(sweepInterval, 940)
	})
}

func TestANewKeeperCorrectsWhatChangedMeanwhile(t *testing.T) {
	for _, tt := range []struct {
		created, found, want int
		size                 int64
	}{{995, 650, 995, 3000}, {650, 995, 650, 100}} {
		running(t, func(h *host) {
			h.process(1, sidecarCgroup, tt.found)
			h.list("", "1\n")
			h.use(tt.size, 0)
			h.set(tt.created, 650)
			h.want(0, tt.want)
		})
	}
}
