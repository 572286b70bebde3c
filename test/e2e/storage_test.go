//go:build e2e

package e2e

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/lastout/lastout/shutdown"
)

// agentGrace is the longest grace, in seconds, in the wave of DaemonSets.
const agentGrace = 20

// The scenarios here have six pods or more, so the next test gets a machine without their mounts.

// startServedPods starts two writers on a block volume, of which logs is a DaemonSet's, and one on a FUSE volume.
func (e env) startServedPods(mountPodCode int) []*pod {
	driver := e.startStorage()
	disk, block := e.blockVolume("disk")
	bucket, fuse := e.fuseVolume("bucket", mountPodCode)
	db := e.writer("db", "drain=3", block)
	// The labels of a known server, in a namespace that is not listed for them.
	db.Labels["longhorn.io/component"] = "instance-manager"
	pods := []*pod{
		driver, disk, bucket, e.statefulSet(db),
		e.bare(e.writer("reader", "drain=2", fuse)),
		e.daemonSet(e.writer("logs", "drain=2", block).grace(agentGrace)),
	}
	e.waitRunning(pods...)
	return pods
}

// servedMounts counts the mounts of startServedPods: each writer's two, and where each volume is staged.
const servedMounts = 3*2 + 2

func (e env) checkServedPods() {
	e.improves("the block volume is unmounted after its users and before its server", func(e env) { e.wantServedToTheEnd("disk", "db", "logs") })
	e.improves("the FUSE volume is unmounted after its user, which ends its mount pod", func(e env) { e.wantUnmountedMountPod("bucket", "reader") })
	e.improves("a pod with a server's label stops in the first wave", func(e env) { e.wantDrained("db/app", "logs/app") })
}

func (e env) checkDataAfterBoot(pods []*pod, runs int) {
	e.boot()
	e.waitRunning(pods...)
	e.improves("the last data is on the block volume", func(e env) { e.wantData(runs, "db", "logs") })
	e.run("the last data is on the FUSE volume", func(e env) { e.wantData(runs, "reader") })
}

func TestStorageAtPowerOff(t *testing.T) {
	long(t)
	besideStock(t, gateOff, func(e env) {
		e.configure("node: {" + e.storageConfig() + "}\n")
		pods := e.startServedPods(1) // as Mountpoint for S3 does, or a stock node would not start it again
		e.powerOff("systemctl poweroff")
		asked := time.Now()
		e.waitOff()
		e.Logf("off after %s; the containers recorded:\n%s", time.Since(asked).Round(time.Second), e.record())
		e.checkServedPods()
		e.withLastout("the mount pod does not hold the power-off", func(e env) {
			e.wantAtMost("the reader's exit to the mount pod's", e.at("bucket/server", "exit")-e.at("reader/app", "exit"), 2*slack)
			e.wantAtMost("last exit to release", e.released()-e.end("disk/server"), 2*slack)
		})
		e.checkDataAfterBoot(pods, 1)
		e.withLastout("the report has each unmount", func(e env) { e.wantAllUnmounted(servedMounts) })
	})
}

// TestStorageThroughTheGate has a power-off that evicts and then fails, and a direct one in which a mount hangs.
func TestStorageThroughTheGate(t *testing.T) {
	long(t)
	e := setup(t, gateOn)
	e.needProduct()
	e.configure("node: {evict: true, " + e.storageConfig() + "}\n")
	pods := e.startServedPods(0) // a mount pod that has succeeded must come back too
	e.refusedPowerOff(pods)
	e.run("the kubelet unmounts for the evicted pod, and lastout for the others", func(e env) {
		e.wantCount(1, "unmount", "csi/volume")
		e.wantAllUnmounted(servedMounts - 2)
	})
	e.checkServedPods()
	e.run("when the power stays on, the pods have their data", func(e env) {
		e.wantData(1, "db", "logs", "reader")
		// A bind that is not recursive shows what lies under the mounts.
		if bare := e.sh("mkdir -p /run/bare; mount --bind --make-private " + kubeletDir + " /run/bare; find /run/bare -name log; umount /run/bare"); bare != "" {
			e.Errorf("written under a mount point:\n%s", bare)
		}
	})

	e.waitRunning(e.daemonSet(e.writer("victim", "", e.farVolume("far")).grace(agentGrace)))
	e.sh("sync; : >" + e.backing("far") + "/hang")
	e.powerOff("systemctl start poweroff.target")
	e.waitOff()
	e.Logf("the containers recorded:\n%s", e.record())
	e.run("a hung mount holds up nothing past its wave", func(e env) {
		began := e.at("victim/app", "term")
		for _, closed := range e.record().Of("far/server", "closed") {
			e.wantAtMost("the unmount was to hang, but its disk was closed after the user's signal by", closed.At-began, 0)
		}
		e.wantAtMost("the wave", e.latest("disk/server", "term")-began, agentGrace+2+slack)
		e.wantAtMost("last exit to the daemon's", e.at("far/server", "term")-e.latest("disk/server", "exit"), 3*slack)
	})
	e.run("the other volumes are unmounted in time", func(e env) {
		closed, signalled := e.latest("disk/server", "closed"), e.latest("disk/server", "term")
		e.wantAtLeast("the last user's exit to the unmount", closed-e.latest("logs/app", "exit"), 0)
		e.wantAtLeast("unmount to the server's signal", signalled-closed, 0)
		e.wantAtLeast("the reader's exit to the unmount", e.latest("bucket/server", "unmounted")-e.latest("reader/app", "exit"), 0)
		e.wantCount(0, "term", "bucket/server")
	})
	e.checkDataAfterBoot(pods, 2)
	e.run("the report names the volume that hung, and no other", func(e env) {
		hung := slices.DeleteFunc(e.nodeReport().Unmounts, func(u shutdown.Unmount) bool { return !u.End.IsZero() && u.Error == "" })
		if len(hung) != 1 || !strings.HasSuffix(hung[0].Path, "/globalmount") {
			e.Errorf("it is:\n%s", e.sh("lastout report --node"))
		}
	})
}

// latest returns when a container last recorded an event of this kind, which must be since the latest request.
func (e env) latest(name, kind string) float64 {
	e.Helper()
	seen := e.record()
	events, requests := seen.Of(name, kind), seen.Of("test", "begin")
	if len(events) == 0 || events[len(events)-1].At < requests[len(requests)-1].At {
		e.Fatalf("%s has not recorded %q since the request", name, kind)
	}
	return events[len(events)-1].At
}

// refusedPowerOff asks for a power-off that logind announces and systemd then refuses, and waits for the pods to run again.
func (e env) refusedPowerOff(pods []*pod) {
	const dropIn = "/run/systemd/system/poweroff.target.d/e2e.conf"
	e.write(dropIn, "[Unit]\nRefuseManualStart=yes\n")
	e.sh("systemctl daemon-reload")
	e.powerOff("systemctl poweroff")
	for _, name := range containersOf(pods...) {
		e.within(2*patience, name+" to start again", func() error { return unless(e.count(name, "start") > 1, "it has not") })
	}
	e.sh("rm " + dropIn + "; systemctl daemon-reload")
	e.waitRunning(pods...)
	e.waitEnforced()
}

func TestStorageFromAPod(t *testing.T) {
	e := setupWithoutPackage(t)
	e.logAgentOnFailure()
	e.importImage()
	e.helmUpgrade("config.node.storage[0].namespaces[0]=" + e.ns + ",config.node.storage[0].labels[0]=" + serverLabel)
	e.waitAgent("to be ready", "", ready)
	e.waitEnforced()
	e.startServedPods(1)
	e.powerOff("systemctl poweroff")
	e.waitOff()
	e.checkServedPods()
}
