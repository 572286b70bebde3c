package gate

import (
	"testing"
	"testing/synctest"

	runtimeapi "k8s.io/cri-api/pkg/apis/runtime/v1"
)

func TestAnEventIsEditedOrPassesAsItCame(t *testing.T) {
	event := func(id string) string { return marshal(t, &runtimeapi.ContainerEventResponse{ContainerId: id}) }
	const unknownField = "\xf8\x07\x01"
	edit := func(e *runtimeapi.ContainerEventResponse) {
		switch e.ContainerId {
		case "edit":
			e.ContainerId = "edited"
		case "panic":
			e.ContainerId = "half edited"
			panic("a fault of the interceptor's")
		}
	}
	for sent, want := range map[string]string{
		event("edit") + unknownField: event("edited") + unknownField,
		unknownField + event("keep"): unknownField + event("keep"),
		event("panic"):               event("panic"),
		"\xff not protobuf":          "\xff not protobuf",
	} {
		synctest.Test(t, func(t *testing.T) {
			r := newRig(t, Options{Interceptors: Interceptors{ContainerEvent: edit}}, echo(0))
			if got, err := r.invoke(t.Context(), eventsMethod, sent); got != want || err != nil {
				t.Errorf("%q arrived as %q, error %v; want %q", sent, got, err, want)
			}
		})
	}
}
