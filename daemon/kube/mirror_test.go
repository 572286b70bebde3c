package kube

import (
	"context"
	"fmt"
	"net/http"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/lastout/lastout/shutdown"
)

func TestAMirrorMayNameAnyUIDButAnotherPods(t *testing.T) {
	pod := func(uid, mirrors string) string {
		return fmt.Sprintf(`{"kind":"Pod","apiVersion":"v1","metadata":{"uid":%q,"resourceVersion":"6","annotations":{"kubernetes.io/config.mirror":%q}}}`, uid, mirrors)
	}
	mirror, thief, victim := pod("api-1", "own-uid"), pod("api-2", "api-3"), pod("api-3", "")
	event := func(kind, pod string) string { return `{"type":"` + kind + `","object":` + pod + `}` }
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	var got []string
	serve(t, func(w http.ResponseWriter, r *http.Request) {
		if r.FormValue("watch") == "" {
			reply(w, podList(mirror+","+thief+","+victim))
		} else if r.FormValue("resourceVersion") == "5" {
			reply(w, event("MODIFIED", thief)+event("DELETED", thief)+event("DELETED", mirror))
		} else {
			cancel()
		}
	}).Watch(ctx, func(changed []shutdown.Pod, gone []string, _ bool) {
		for _, p := range changed {
			got = append(got, fmt.Sprintf("%s is %s, static %t", p.APIUID, p.UID, p.Static))
		}
		got = append(got, gone...)
	})
	want := []string{
		"api-1 is own-uid, static true", "api-2 is api-2, static false", "api-3 is api-3, static false",
		"api-2 is api-2, static false", "api-2", "own-uid",
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
}
