package gate

import (
	runtimeapi "k8s.io/cri-api/pkg/apis/runtime/v1"
)

// editEvent passes one message of GetContainerEvents to its interceptor. Whatever
// goes wrong, the message goes on as the runtime sent it.
func (g *Gate) editEvent(f *frame) {
	g.callback("ContainerEvent", func() {
		original := f.data.Materialize()
		event, err := decode[*runtimeapi.ContainerEventResponse](original)
		if err != nil {
			return
		}
		g.opts.Interceptors.ContainerEvent(event)
		if edited, err := encode(event, original); err == nil {
			f.free()
			*f = frameOf(edited)
		}
	})
}
