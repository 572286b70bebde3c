package kube

import (
	"net/http"
	"testing"
)

func nodeList(items string) string {
	return `{"kind":"NodeList","apiVersion":"v1","items":[` + items + `]}`
}

func TestCordonMarked(t *testing.T) {
	for node, want := range map[string]bool{
		`{"metadata":{"annotations":{"lastout/cordoned":"true"}},"spec":{"unschedulable":true}}`: true,
		`{"spec":{"unschedulable":true}}`: false,
		``:                                false,
	} {
		got, err := serve(t, func(w http.ResponseWriter, r *http.Request) {
			if r.URL.Query().Get("fieldSelector") != "metadata.name=n1" {
				w.WriteHeader(http.StatusForbidden)
			}
			reply(w, nodeList(node))
		}).CordonMarked(t.Context())
		if got != want || err != nil {
			t.Errorf("node %s: marked %t, error %v", node, got, err)
		}
	}
}
