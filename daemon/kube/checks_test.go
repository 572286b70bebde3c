package kube

import (
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/lastout/lastout/shutdown"
)

func TestScriptsThatEndWithTheirApp(t *testing.T) {
	for script, want := range map[string]bool{
		"until [ -f /work/done ]; do sleep 1; done; upload /work/out":                       true,
		"ship & while true; do if [ -e /tmp/end ]; then kill $!; exit 0; fi; sleep 1; done": true,
		"ship & while pgrep -x trainer >/dev/null; do sleep 2; done; sleep 5":               true,
		"inotifywait -e create /work; upload /work":                                         true,
		"until [ -f /certs/tls.crt ]; do sleep 1; done; exec proxy --cert /certs/tls.crt":   false,
		"while true; do [ -f /logs/app.log ] && ship /logs/app.log; sleep 10; done":         false,
		"inotifywait -m /logs | ship":                                                       false,
		"until pg_isready; do sleep 1; done; proxy":                                         false,
		"fluent-bit -c /etc/fluent-bit.conf":                                                false,
	} {
		if got := endsItself([]string{"/bin/sh", "-c", script}); got != want {
			t.Errorf("%q ends by itself: %t, want %t", script, got, want)
		}
	}
}

func TestWhatExplainsAStopIsKept(t *testing.T) {
	started := metav1.Unix(1000, 0)
	pod := convert(&v1.Pod{Status: v1.PodStatus{StartTime: &started}, Spec: v1.PodSpec{
		ActiveDeadlineSeconds: new(int64(60)),
		Containers: []v1.Container{{
			Name: "proxy", Ports: []v1.ContainerPort{{Name: "admin", ContainerPort: 9901}},
			StartupProbe:  &v1.Probe{PeriodSeconds: 2, FailureThreshold: 9},
			LivenessProbe: &v1.Probe{TimeoutSeconds: 2, ProbeHandler: v1.ProbeHandler{TCPSocket: &v1.TCPSocketAction{Port: intstr.FromString("admin")}}},
		}},
	}})
	c := pod.Containers[0]
	if diff := cmp.Diff(&shutdown.Probe{Port: 9901, Timeout: 2 * time.Second}, c.Liveness); diff != "" || c.CheckedFor != 30*time.Second || pod.ActiveUntil.Unix() != 1060 {
		t.Errorf("checked for %v, active until %v, probe:\n%s", c.CheckedFor, pod.ActiveUntil, diff)
	}
}
