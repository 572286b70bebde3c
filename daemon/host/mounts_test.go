package host

import (
	"strings"
	"testing"
)

func TestVolumesMounted(t *testing.T) {
	mount := func(device, root, point string) string {
		return "30 1 " + device + " " + root + " /data/my\\040kubelet" + point + " rw - ext4 /dev/x rw\n"
	}
	var (
		ours      = mount("8:1", "/v1", "/pods/a/volumes/kubernetes.io~csi/pv/mount")
		sharer    = mount("8:1", "/v1", "/pods/b/volumes/kubernetes.io~csi/pv/mount")
		staged    = mount("8:1", "/v1", "/plugins/kubernetes.io/csi/disk/1f/globalmount")
		neighbour = mount("8:1", "/v", "/plugins/kubernetes.io/csi/disk/2f/globalmount")
		block     = mount("0:5", "/sdb", "/plugins/kubernetes.io/csi/volumeDevices/publish/pv/a")
		secret    = mount("0:9", "/", "/pods/a/volumes/kubernetes.io~secret/token")
	)
	for name, tc := range map[string]struct {
		before, after string
		want          bool
	}{
		"no CSI volume":           {secret, secret, false},
		"still mounted":           {ours, ours, true},
		"block device":            {block, block, true},
		"still staged":            {ours + staged, staged, true},
		"unstaged":                {ours + staged + neighbour, neighbour, false},
		"staged for another pod":  {ours + staged + sharer, staged + sharer, false},
		"the other pod left, too": {ours + staged + sharer, staged, true},
		"only another pod's":      {sharer + staged, sharer + staged, false},
		"unreadable":              {ours, strings.Repeat("x", 9), false},
	} {
		h := New(t.TempDir(), nil)
		plantFiles(t, h, map[string]string{"/proc/1/mountinfo": tc.before})
		mounted := h.VolumesMounted([]string{"a"})
		plantFiles(t, h, map[string]string{"/proc/1/mountinfo": tc.after})
		if got := mounted(); got != tc.want {
			t.Errorf("%s: got %v", name, got)
		}
	}
}
