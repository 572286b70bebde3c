//go:build e2e

package e2e

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/lastout/lastout/test/e2e/internal/vm"
)

// path turns "RESOURCE[/NAME]" into its address in the test's namespace.
func (e env) path(object string) string {
	group := "/api/v1"
	switch resource, _, _ := strings.Cut(object, "/"); resource {
	case "deployments", "replicasets", "daemonsets", "statefulsets":
		group = "/apis/apps/v1"
	case "jobs":
		group = "/apis/batch/v1"
	case "poddisruptionbudgets":
		group = "/apis/policy/v1"
	case "endpointslices":
		group = "/apis/discovery.k8s.io/v1"
	}
	return group + "/namespaces/" + e.ns + "/" + object
}

func (e env) get(object string, result any) error {
	return e.node.API(http.MethodGet, e.path(object), nil, result)
}

func (e env) create(resource string, object any) {
	e.Helper()
	e.must(e.node.API(http.MethodPost, e.path(resource), object, nil))
}

func (e env) patch(object, patch string) {
	e.Helper()
	e.must(e.node.API(http.MethodPatch, e.path(object), json.RawMessage(patch), nil))
}

func (e env) kubectl(args ...string) string {
	e.Helper()
	out, err := e.node.Kubectl(append([]string{"-n", e.ns}, args...)...)
	e.must(err)
	return strings.TrimSpace(out)
}

// The next functions create a workload around a pod and return the pod, for waitRunning.

func (e env) bare(p *pod) *pod {
	e.create("pods", p.Pod)
	return p
}

func (e env) deployment(p *pod) *pod {
	e.create("deployments", appsv1.Deployment{ObjectMeta: p.meta(), Spec: appsv1.DeploymentSpec{Selector: p.selector(), Template: p.template()}})
	return p
}

func (e env) daemonSet(p *pod) *pod {
	e.create("daemonsets", appsv1.DaemonSet{ObjectMeta: p.meta(), Spec: appsv1.DaemonSetSpec{Selector: p.selector(), Template: p.template()}})
	return p
}

func (e env) statefulSet(p *pod) *pod {
	e.create("statefulsets", appsv1.StatefulSet{ObjectMeta: p.meta(), Spec: appsv1.StatefulSetSpec{Selector: p.selector(), Template: p.template()}})
	return p
}

func (e env) job(p *pod, restart corev1.RestartPolicy, retries int32) *pod {
	p.Spec.RestartPolicy, p.Job = restart, true
	e.create("jobs", batchv1.Job{ObjectMeta: p.meta(), Spec: batchv1.JobSpec{BackoffLimit: &retries, Template: p.template()}})
	return p
}

// controlPlane adds a static pod named and labelled as kubeadm's are.
func (e env) controlPlane(component, probe string) *pod {
	p := e.pod(component).with(component, probe).critical()
	p.Namespace = "kube-system"
	p.Labels = map[string]string{"component": component, "tier": "control-plane"}
	p.Spec.Priority = new(int32(2000001000))
	return e.static(p)
}

// static writes or replaces the pod's manifest. Its namespace must not be the test's, which could never be emptied.
func (e env) static(p *pod) *pod {
	manifest, err := json.Marshal(p.Pod)
	e.must(err)
	path := "/etc/kubernetes/manifests/" + p.Name + ".yaml"
	e.later("rm -f " + path)
	e.write(path, string(manifest))
	return p
}

// start creates bare pods and waits for them.
func (e env) start(pods ...*pod) {
	e.Helper()
	for _, p := range pods {
		e.bare(p)
	}
	e.waitRunning(pods...)
}

// waitRunning waits until the pods' containers have started in this boot, the pods are ready, and lastout has seen them.
func (e env) waitRunning(pods ...*pod) {
	e.Helper()
	began := time.Now()
	e.within(patience+time.Duration(len(pods))*10*time.Second, "pods to run", func() error {
		seen := e.record()
		for _, p := range pods {
			for _, name := range p.lasting {
				if len(seen.Of(name, "start")) == 0 {
					return fmt.Errorf("%s has not started", name)
				}
			}
		}
		all := e.pods("")
		for _, p := range pods {
			if p.Namespace == e.ns && !slices.ContainsFunc(all, func(got corev1.Pod) bool { return got.Labels["app"] == p.Name && ready(got) }) {
				return fmt.Errorf("%s is not ready", p.Name)
			}
		}
		return nil
	})
	e.Logf("%d pods ran after %s", len(pods), time.Since(began).Round(time.Second))
	// While lastout is broken on purpose there is nobody to ask.
	if !e.broken {
		e.waitStatus("lastout to see the pods", func(s status) bool { return s.Pods.Total >= len(pods) })
	}
}

func ready(p corev1.Pod) bool {
	return slices.ContainsFunc(p.Status.Conditions, func(c corev1.PodCondition) bool {
		return c.Type == corev1.PodReady && c.Status == corev1.ConditionTrue
	})
}

// pods lists one workload's pods, or all for "".
func (e env) pods(workload string) []corev1.Pod {
	e.Helper()
	var list corev1.PodList
	e.must(e.get("pods", &list))
	return slices.DeleteFunc(list.Items, func(p corev1.Pod) bool { return workload != "" && p.Labels["app"] != workload })
}

func (e env) onlyPod(workload string) corev1.Pod {
	e.Helper()
	pods := e.pods(workload)
	if len(pods) != 1 {
		e.Fatalf("%s has %d pods, want 1", workload, len(pods))
	}
	return pods[0]
}

func (e env) delete(pods ...string) {
	e.Helper()
	for _, name := range pods {
		e.must(e.node.API(http.MethodDelete, e.path("pods/"+name), nil, nil))
	}
}

func (e env) deleteWithGrace(name string, seconds int64) {
	e.Helper()
	for _, p := range e.story.pods {
		if p.Name == name {
			p.DeletionGracePeriodSeconds = &seconds // for the judge
		}
	}
	e.must(e.node.API(http.MethodDelete, e.path(fmt.Sprintf("pods/%s?gracePeriodSeconds=%d", name, seconds)), nil, nil))
}

func (e env) evict(name string) {
	e.Helper()
	e.create("pods/"+name+"/eviction", policyv1.Eviction{
		TypeMeta: metav1.TypeMeta{APIVersion: "policy/v1", Kind: "Eviction"}, ObjectMeta: metav1.ObjectMeta{Name: name},
	})
}

// waitGone waits until the pods have left the API, which the kubelet allows once their containers have ended.
func (e env) waitGone(pods ...string) {
	e.Helper()
	for _, name := range pods {
		e.eventually("pod "+name+" to go", func() error {
			err := e.get("pods/"+name, nil)
			return unless(errors.Is(err, vm.ErrNotFound), "still there (error: %v)", err)
		})
	}
}

// deleteAll empties the namespace without waiting for the node, which may be off.
func (e env) deleteAll() {
	remove := func(resource string) error { return e.node.API(http.MethodDelete, e.path(resource), nil, nil) }
	for _, resource := range []string{"deployments", "replicasets", "daemonsets", "statefulsets", "jobs"} {
		e.must(remove(resource))
	}
	e.eventually("the test's pods to go", func() error {
		err := remove("pods?gracePeriodSeconds=0")
		left := len(e.pods(""))
		return errors.Join(err, unless(left == 0, "%d are left", left))
	})
}
