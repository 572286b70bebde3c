package host

import (
	"context"
	"fmt"
	"strings"
	"testing"

	sd "github.com/coreos/go-systemd/v22/dbus"
)

func plantMounts(t *testing.T, h *Host, paths ...string) {
	var table string
	for _, path := range paths {
		table += "30 1 0:50 / " + strings.ReplaceAll(path, " ", `\040`) + " rw - nfs4 server:/ rw\n"
	}
	plantFiles(t, h, map[string]string{"/proc/1/mountinfo": table})
}

func TestUnmount(t *testing.T) {
	const (
		short = "/my kubelet/pods/a-b/volumes/kubernetes.io~nfs/v"
		stop  = `stop my\x20kubelet-pods-a\x2db-volumes-kubernetes.io\x7enfs-v.mount ignore-dependencies`
	)
	long, longer := short+strings.Repeat("-x", 50), short+strings.Repeat("-x", 60)
	for name, tc := range map[string]struct {
		path, kubelet, result string
		stays                 bool
		wantCalls             []string
		wantErr               string
	}{
		"done":                 {path: short, kubelet: "inactive", wantCalls: []string{stop}},
		"taken by another":     {path: short, kubelet: "failed", result: "failed", wantCalls: []string{stop}},
		"busy":                 {path: short, kubelet: "inactive", result: "failed", stays: true, wantCalls: []string{stop}, wantErr: "journalctl"},
		"unknown to systemd":   {path: short, kubelet: "inactive", stays: true, wantCalls: []string{stop}, wantErr: "does not know"},
		"gone but not written": {path: short, kubelet: "inactive", result: "never", wantCalls: []string{stop}, wantErr: "has not finished"},
		"the kubelet runs":     {path: short, kubelet: "active", wantErr: "not stopped"},
		"the kubelet restarts": {path: short, kubelet: "activating", wantErr: "not stopped"},
		"a long path":          {path: long, kubelet: "inactive", wantCalls: []string{"stop hashed.mount ignore-dependencies"}},
		"one without a unit":   {path: longer, kubelet: "inactive", wantErr: "no unit"},
	} {
		t.Run(name, func(t *testing.T) {
			h, m := newBusManager(t)
			ctx, cancel := context.WithCancel(t.Context())
			defer cancel()
			plantMounts(t, h, tc.path)
			m.with(func() {
				m.unitState, m.results[stop], m.mounts = tc.kubelet, tc.result, []sd.UnitStatus{{Name: "hashed.mount", Description: long}}
				m.onCall = func(string) {
					if !tc.stays {
						plantMounts(t, h)
					}
					if tc.result == "never" {
						cancel()
					}
				}
			})
			err := h.Unmount(ctx, tc.path, fenced)
			if (err == nil) != (tc.wantErr == "") || !strings.Contains(fmt.Sprint(err), tc.wantErr) {
				t.Errorf("got %v, want %q", err, tc.wantErr)
			}
			m.wantCalls(t, tc.wantCalls...)
		})
	}
}

func TestUnfenceEndsUnmountsFirst(t *testing.T) {
	const waiting, writing, kept, admins = "/k/pods/a/volumes/nfs/v", "/k/pods/b/volumes/nfs/v", "/k/pods/c/volumes/nfs/v", "/mnt/backup"
	h, m := newBusManager(t)
	plantMounts(t, h, waiting, kept, admins)
	m.with(func() {
		m.mounts = []sd.UnitStatus{
			{Name: "waiting.mount", Description: waiting, ActiveState: "deactivating"},
			{Name: "writing.mount", Description: writing, ActiveState: "deactivating"},
			{Name: "kept.mount", Description: kept, ActiveState: "active"},
			{Name: "admins.mount", Description: admins, ActiveState: "deactivating"},
		}
	})

	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	m.with(func() { m.onCall = func(string) { cancel() } })
	if err := h.Unfence(ctx, fenced); err == nil {
		t.Error("the kubelet was started beside an unmount that did not end")
	}
	m.wantCalls(t, "kill waiting.mount all 9")

	m.with(func() { m.onCall = func(string) { m.mounts[0].ActiveState = "active" } })
	noError(t, h.Unfence(t.Context(), fenced))
	m.wantCalls(t, "kill waiting.mount all 9", "start "+fenced)
}
