package host

import (
	"bytes"
	"errors"
	"io/fs"
	"os"
	"regexp"
	"slices"
	"strings"

	"github.com/moby/sys/mountinfo"
)

// The kubelet's directory can be anywhere, so these match only the ends of paths.
var (
	csiPodMount     = regexp.MustCompile(`/pods/([^/]+)/volumes/kubernetes\.io~csi/[^/]+/mount$`)
	csiBlockMount   = regexp.MustCompile(`/kubernetes\.io/csi/volumeDevices/publish/[^/]+/([^/]+)$`)
	csiStagingMount = regexp.MustCompile(`/kubernetes\.io/csi/.+/globalmount$`)
)

// csiMount is a CSI volume mounted for a pod or, if pod is empty, staged.
type csiMount struct {
	*mountinfo.Info
	pod string
}

// stages reports whether m is the staging mount that use was bound from.
func (m csiMount) stages(use csiMount) bool {
	return m.pod == "" && use.pod != "" && m.Major == use.Major && m.Minor == use.Minor &&
		strings.HasPrefix(use.Root+"/", strings.TrimSuffix(m.Root, "/")+"/")
}

// VolumesMounted notes the pods' CSI mounts as they are now. The function that
// it returns reports whether a driver still has work to do for them: one is
// still mounted, or its volume is still staged although no other pod uses it.
// If the mounts cannot be read it reports false, so that nothing waits in vain.
func (h *Host) VolumesMounted(podUIDs []string) func() bool {
	watched := map[string]bool{}
	before := h.csiMounts()
	for _, use := range before {
		if use.pod == "" || !slices.Contains(podUIDs, use.pod) {
			continue
		}
		watched[use.Mountpoint] = true
		for _, m := range before {
			if m.stages(use) {
				watched[m.Mountpoint] = true
			}
		}
	}
	return func() bool {
		if len(watched) == 0 {
			return false
		}
		now := h.csiMounts()
		return slices.ContainsFunc(now, func(m csiMount) bool {
			return watched[m.Mountpoint] && (m.pod != "" || !slices.ContainsFunc(now, m.stages))
		})
	}
}

// Mounts reads pid 1's mount table, since the daemon has a mount namespace of its own.
func (h *Host) Mounts() ([]*mountinfo.Info, error) {
	const table = "/proc/1/mountinfo"
	text, err := os.ReadFile(h.path(table))
	if errors.Is(err, fs.ErrNotExist) {
		// A pod with hostPID sees the host's pid 1 in its own /proc.
		text, err = os.ReadFile(table)
	}
	if err != nil {
		return nil, err
	}
	return mountinfo.GetMountsFromReader(bytes.NewReader(text), nil)
}

func (h *Host) csiMounts() []csiMount {
	infos, err := h.Mounts()
	if err != nil {
		h.log.Warn("cannot read the host's mounts; not waiting for volumes", "error", err)
	}
	var mounts []csiMount
	for _, info := range infos {
		if match := csiPodMount.FindStringSubmatch(info.Mountpoint); match != nil {
			mounts = append(mounts, csiMount{info, match[1]})
		} else if match := csiBlockMount.FindStringSubmatch(info.Mountpoint); match != nil {
			mounts = append(mounts, csiMount{info, match[1]})
		} else if csiStagingMount.MatchString(info.Mountpoint) {
			mounts = append(mounts, csiMount{Info: info})
		}
	}
	return mounts
}
