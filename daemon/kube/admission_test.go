package kube

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
)

func TestRejections(t *testing.T) {
	const node = `{"metadata": {"name": "n1", "labels": {"pool": "new"}},
		"spec": {"taints": [{"key": "repair", "effect": "NoExecute"}, {"key": "full", "effect": "NoSchedule"}]},
		"status": {"allocatable": {"memory": "3Gi", "pods": "110", "example.com/gpu": "0"}}}`
	const tolerant = `"tolerations": [{"key": "repair", "operator": "Exists"}]`
	affinity := func(pool string) string {
		return tolerant + `, "affinity": {"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution":
			{"nodeSelectorTerms": [{"matchExpressions": [{"key": "pool", "operator": "In", "values": ["` + pool + `"]}]}]}}}`
	}
	asks := func(requests string) string {
		return tolerant + `, "containers": [{"name": "app", "resources": {"requests": {` + requests + `}}}]`
	}
	const retired = tolerant + `, "nodeSelector": {"pool": "retired"}`
	var pods []string
	for _, p := range []struct{ name, metadata, spec, phase string }{
		{name: "trainer", spec: retired},
		{name: "finished", spec: retired, phase: "Succeeded"},
		{name: "leaving", spec: retired, metadata: `, "deletionTimestamp": "2026-01-01T00:00:00Z"`},
		{name: "selected", spec: tolerant + `, "nodeSelector": {"pool": "new"}`},
		{name: "drawn", spec: affinity("new")},
		{name: "repelled", spec: affinity("retired")},
		{name: "intolerant"},
		{name: "static", metadata: `, "annotations": {"kubernetes.io/config.mirror": "abc"}`},
		{name: "gpu", spec: asks(`"example.com/gpu": "1"`)},
		{name: "newer", spec: asks(`"memory": "2Gi"`), metadata: `, "creationTimestamp": "2026-02-01T00:00:00Z"`},
		{name: "older", spec: asks(`"memory": "2Gi"`), metadata: `, "creationTimestamp": "2026-01-01T00:00:00Z"`},
	} {
		pods = append(pods, fmt.Sprintf(`{"metadata": {"namespace": "ns", "name": %q%s}, "spec": {%s}, "status": {"phase": %q}}`, p.name, p.metadata, p.spec, p.phase))
	}
	got, err := serve(t, func(w http.ResponseWriter, r *http.Request) {
		if strings.HasSuffix(r.URL.Path, "/nodes") {
			reply(w, nodeList(node))
		} else {
			reply(w, podList(strings.Join(pods, ",")))
		}
	}).Rejections(t.Context())
	want := []Rejection{
		{"ns/trainer", "its node selector does not match the node's labels"},
		{"ns/repelled", "its required node affinity does not match the node"},
		{"ns/intolerant", "it does not tolerate the taint repair:NoExecute"},
		{"ns/newer", "the node's allocatable memory does not cover it"},
	}
	if diff := cmp.Diff(want, got); diff != "" || err != nil {
		t.Errorf("error %v; rejections (-want +got):\n%s", err, diff)
	}
}
