package health

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/lastout/lastout/internal/decide"
)

const (
	amazon = "Amazon EC2"
	azure  = "Microsoft Azure"
	// azureTag tells Azure from other Hyper-V hosts, which name the same maker.
	azureTag = "7783-7084-3265-9085-8269-3286-77"
)

// spotTime is the most that each cloud gives a spot machine that it takes back.
var spotTime = map[string]time.Duration{
	"Google": 30 * time.Second,
	amazon:   2 * time.Minute,
	azure:    30 * time.Second,
}

// Vendor returns the machine's maker from the DMI files under root, or "" if
// there are none. It makes no network call.
func Vendor(root string) string {
	dmi := func(name string) string {
		text, _ := os.ReadFile(filepath.Join(root, "/sys/class/dmi/id", name)) // many machines have no DMI
		return strings.TrimSpace(string(text))
	}
	switch {
	case dmi("chassis_asset_tag") == azureTag:
		return azure
	case strings.Contains(dmi("bios_version"), "amazon"): // the older, Xen-based instances
		return amazon
	}
	return dmi("sys_vendor")
}

func checkCloud(f Facts, found findings) {
	allowed, known := spotTime[f.Vendor]
	if f.Config.Node.Enabled && known && f.Config.Node.Grace > allowed {
		found.raise(spotDeadline,
			fmt.Sprintf("if this is a spot machine, %s may cut the power within %s, before the %s in node.grace have passed", f.Vendor, decide.Brief(allowed), decide.Brief(f.Config.Node.Grace)),
			fmt.Sprintf("on spot machines, set node.grace to %s or less", allowed-5*time.Second))
	}
}
