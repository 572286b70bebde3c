//go:build e2e

package e2e

import (
	"net/http"
	"slices"
	"testing"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
)

func TestPowerOffWithEviction(t *testing.T) {
	long(t)
	e := setup(t, gateOn)
	e.configure("node: {evict: true}\n")
	driver, volume := e.csiVolume()
	guarded := e.deployment(e.mesh("guarded", "drain=4", execHook("drain=1")))
	e.create("poddisruptionbudgets", policyv1.PodDisruptionBudget{
		ObjectMeta: guarded.meta(),
		Spec:       policyv1.PodDisruptionBudgetSpec{Selector: guarded.selector(), MinAvailable: new(intstr.FromInt32(1))},
	})
	e.waitRunning(driver, guarded,
		e.deployment(e.mesh("web", "drain=10", execHook("drain=1"))),
		// The slowest pod of its wave, so that nothing else gives the unmount time.
		e.statefulSet(e.mesh("db", "drain=14", mount(volume, "/data"))),
		e.daemonSet(e.pod("logs").with("agent", "drain=2")))
	e.wantCount(1, "mount", "csi/volume")
	web, db := e.onlyPod("web"), e.onlyPod("db")

	e.powerOff("systemctl poweroff")
	replacements := func() []corev1.Pod {
		return slices.DeleteFunc(e.pods("web"), func(p corev1.Pod) bool { return p.UID == web.UID })
	}
	e.run("the replacement exists while the old app drains", func(e env) {
		e.whileDraining("web/app", "it had a replacement", func() bool { return len(replacements()) > 0 })
	})
	e.run("the StatefulSet's pod leaves the API before the agents wave", func(e env) {
		e.await("term", "logs/agent")
		if slices.ContainsFunc(e.pods("db"), func(p corev1.Pod) bool { return p.UID == db.UID }) {
			e.Errorf("%s is still there", db.Name)
		}
	})
	e.waitOff()
	e.run("the replacement is not bound to this node", func(e env) {
		pods := replacements()
		if len(pods) != 1 || pods[0].Spec.NodeName != "" {
			e.Errorf("want one unbound replacement, got:\n%s", e.kubectl("get", "pods", "-o", "wide"))
		}
	})
	e.run("the volume is unmounted before the agents wave", func(e env) {
		unmounted := e.at("csi/volume", "unmount")
		e.wantAtLeast("unmount to the agent's signal", e.at("logs/agent", "term")-unmounted, 0)
		e.wantAtLeast("unmount to the driver's signal", e.at("csi/driver", "term")-unmounted, 0)
	})
	e.run("evicted pods stop in order", func(e env) {
		e.wantDrained("web/app", "web/istio-proxy", "logs/agent")
		e.wantDrained("db/app", "db/istio-proxy", "logs/agent")
	})
	e.run("a pod whose disruption budget refuses stops in order", func(e env) {
		e.wantDrained("guarded/app", "guarded/istio-proxy", "logs/agent")
	})
	e.run("no exec hook runs twice", func(e env) {
		e.wantHookFirst("web/app")
		e.wantHookFirst("guarded/app")
	})
}

// TestEvictionWithShortNodeGrace evicts a pod that fits its own grace and not the node's.
func TestEvictionWithShortNodeGrace(t *testing.T) {
	long(t)
	besideStock(t, gateOn, func(e env) {
		e.logindDelay(siteDropIn, "600") // so that the deadline met is lastout's own
		e.configure("node: {evict: true, grace: 20s}\n")
		e.waitRunning(e.deployment(e.mesh("web", "drain=28")))
		e.powerOff("systemctl poweroff")
		e.waitOff()
		e.run("nothing is killed", func(e env) { e.wantCount(1, "exit", "web/app", "web/istio-proxy") })
		e.improves("the pod was evicted", func(e env) {
			if !slices.ContainsFunc(e.pods("web"), func(p corev1.Pod) bool { return p.Spec.NodeName == "" }) {
				e.Error("it has no replacement")
			}
		})
		e.run("the lock is released in time", func(e env) { e.wantAtMost("request to release", e.released()-e.began(), 20+slack/2) })
	})
}

// csiVolume runs the driver in internal/csidriver as a DaemonSet, and returns its pod and a claimed volume.
func (e env) csiVolume() (*pod, corev1.Volume) {
	e.pushProgram("csidriver")

	name := e.ns + ".e2e.test"
	e.must(e.node.API(http.MethodPost, "/apis/storage.k8s.io/v1/csidrivers", storagev1.CSIDriver{
		ObjectMeta: metav1.ObjectMeta{Name: name}, Spec: storagev1.CSIDriverSpec{AttachRequired: new(false)},
	}, nil))
	size := corev1.ResourceList{corev1.ResourceStorage: resource.MustParse("1Mi")}
	modes := []corev1.PersistentVolumeAccessMode{corev1.ReadWriteOnce}
	e.must(e.node.API(http.MethodPost, "/api/v1/persistentvolumes", corev1.PersistentVolume{
		ObjectMeta: metav1.ObjectMeta{Name: name},
		Spec: corev1.PersistentVolumeSpec{Capacity: size, AccessModes: modes, PersistentVolumeSource: corev1.PersistentVolumeSource{
			CSI: &corev1.CSIPersistentVolumeSource{Driver: name, VolumeHandle: "data"},
		}},
	}, nil))
	e.create("persistentvolumeclaims", corev1.PersistentVolumeClaim{
		ObjectMeta: metav1.ObjectMeta{Name: "data"},
		Spec:       corev1.PersistentVolumeClaimSpec{VolumeName: name, AccessModes: modes, Resources: corev1.VolumeResourceRequirements{Requests: size}},
	})

	const kubelet = "/var/lib/kubelet"
	e.later("rm -f " + kubelet + "/plugins_registry/" + name + ".sock")
	driver := e.pod("csi").with("driver", "", mount(hostPath("kubelet", kubelet), kubelet), func(_ *pod, c *corev1.Container) {
		c.Command, c.Args = []string{"/e2e/csidriver"}, []string{name, e.ns + "/csi"}
		c.SecurityContext = &corev1.SecurityContext{Privileged: new(true)}
		c.VolumeMounts[len(c.VolumeMounts)-1].MountPropagation = new(corev1.MountPropagationBidirectional)
	})
	return e.daemonSet(driver), corev1.Volume{Name: "data", VolumeSource: corev1.VolumeSource{
		PersistentVolumeClaim: &corev1.PersistentVolumeClaimVolumeSource{ClaimName: "data"},
	}}
}
