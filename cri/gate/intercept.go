package gate

import (
	"context"
	"errors"
	"fmt"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/protobuf/proto"
	runtimeapi "k8s.io/cri-api/pkg/apis/runtime/v1"
)

// Interceptor decides one call: what it returns is the caller's answer. Most
// end with call.Forward(call.Request).
//
// It runs under a guard. If it panics, returns neither a response nor an
// error, or spends more than 1.5 s before or after Forward without a Hold, it
// loses the call: ctx is cancelled, and the caller gets the runtime's answer to
// the original request, or to the one already forwarded. ctx also ends with
// the caller's deadline or cancellation.
type Interceptor[Req, Resp proto.Message] func(ctx context.Context, call *Call[Req, Resp]) (Resp, error)

// Interceptors lists the calls that can be intercepted. A nil one is forwarded
// undecoded, as is a request that does not decode.
type Interceptors struct {
	RunPodSandbox    Interceptor[*runtimeapi.RunPodSandboxRequest, *runtimeapi.RunPodSandboxResponse]
	StopPodSandbox   Interceptor[*runtimeapi.StopPodSandboxRequest, *runtimeapi.StopPodSandboxResponse]
	CreateContainer  Interceptor[*runtimeapi.CreateContainerRequest, *runtimeapi.CreateContainerResponse]
	StartContainer   Interceptor[*runtimeapi.StartContainerRequest, *runtimeapi.StartContainerResponse]
	StopContainer    Interceptor[*runtimeapi.StopContainerRequest, *runtimeapi.StopContainerResponse]
	ExecSync         Interceptor[*runtimeapi.ExecSyncRequest, *runtimeapi.ExecSyncResponse]
	ContainerStatus  Interceptor[*runtimeapi.ContainerStatusRequest, *runtimeapi.ContainerStatusResponse]
	Status           Interceptor[*runtimeapi.StatusRequest, *runtimeapi.StatusResponse]
	PodSandboxStatus Interceptor[*runtimeapi.PodSandboxStatusRequest, *runtimeapi.PodSandboxStatusResponse]
	// ContainerEvent may edit each message of GetContainerEvents in place. It must
	// not block. If it panics, the message goes on unchanged.
	ContainerEvent func(*runtimeapi.ContainerEventResponse)
}

// Call is one intercepted call. Its methods may be used from any goroutine.
type Call[Req, Resp proto.Message] struct {
	// Request is the caller's request. It may be edited in place.
	Request Req

	guard *guard
}

// Forward sends req to the runtime with the caller's deadline, metadata and
// cancellation, and returns the runtime's answer. The guard's clock stands
// still meanwhile. An unchanged request goes as the original bytes, and an
// edited one keeps its unknown fields.
//
// A call is forwarded at most once. A second Forward, or one after the call
// was lost or answered, sends nothing and returns an error.
func (c *Call[Req, Resp]) Forward(req Req) (Resp, error) {
	var none Resp
	body, err := encode(req, c.guard.request)
	if err != nil {
		err = fmt.Errorf("edited request: %w", err)
		c.guard.fail(err)
		return none, err
	}
	reply, err := c.guard.forward(body)
	if err != nil {
		return none, err
	}
	resp, err := decode[Resp](reply)
	if err != nil {
		err = fmt.Errorf("runtime's response: %w", err)
		c.guard.fail(err)
		return none, err
	}
	return resp, nil
}

// Hold tells the guard that the wait which follows is deliberate: the
// interceptor has limit, from now, to return, Forward or Hold again. It
// replaces any earlier limit, and ends when Forward is called.
func (c *Call[Req, Resp]) Hold(limit time.Duration) { c.guard.hold(limit) }

// unaryHandlers returns a handler for each unary method of the CRI.
func (g *Gate) unaryHandlers() map[string]unaryHandler {
	handlers := map[string]unaryHandler{}
	for _, service := range []*grpc.ServiceDesc{&runtimeapi.RuntimeService_ServiceDesc, &runtimeapi.ImageService_ServiceDesc} {
		for _, m := range service.Methods {
			handlers["/"+service.ServiceName+"/"+m.MethodName] = g.forwardUnary
		}
	}
	if g.opts.OnContainers != nil {
		handlers[runtimeapi.RuntimeService_ListContainers_FullMethodName] = g.shareList
	}
	in := g.opts.Interceptors
	handlers[runtimeapi.RuntimeService_RunPodSandbox_FullMethodName] = intercept(g, in.RunPodSandbox)
	handlers[runtimeapi.RuntimeService_StopPodSandbox_FullMethodName] = intercept(g, in.StopPodSandbox)
	handlers[runtimeapi.RuntimeService_CreateContainer_FullMethodName] = intercept(g, in.CreateContainer)
	handlers[runtimeapi.RuntimeService_StartContainer_FullMethodName] = intercept(g, in.StartContainer)
	handlers[runtimeapi.RuntimeService_StopContainer_FullMethodName] = intercept(g, in.StopContainer)
	handlers[runtimeapi.RuntimeService_ExecSync_FullMethodName] = intercept(g, in.ExecSync)
	handlers[runtimeapi.RuntimeService_ContainerStatus_FullMethodName] = intercept(g, in.ContainerStatus)
	handlers[runtimeapi.RuntimeService_Status_FullMethodName] = intercept(g, in.Status)
	handlers[runtimeapi.RuntimeService_PodSandboxStatus_FullMethodName] = intercept(g, in.PodSandboxStatus)
	return handlers
}

func intercept[Req, Resp proto.Message](g *Gate, interceptor Interceptor[Req, Resp]) unaryHandler {
	if interceptor == nil {
		return g.forwardUnary
	}
	return func(ctx context.Context, method string, raw *frame) answer {
		// A copy, because an interceptor can outlive the transport's buffers.
		body := raw.data.Materialize()
		req, err := decode[Req](body)
		if err != nil {
			g.opts.Log.Warn("request does not decode; forwarding it as it is", "method", method, "error", err)
			return g.forwardUnary(ctx, method, raw)
		}
		gd := newGuard(ctx, g, method, body)
		return gd.run(func(ctx context.Context) {
			resp, err := interceptor(ctx, &Call[Req, Resp]{Request: req, guard: gd})
			if err != nil {
				gd.finish(nil, err)
			} else if reply, err := encode(resp, gd.reply()); err != nil {
				gd.fail(fmt.Errorf("interceptor's response: %w", err))
			} else {
				gd.finish(reply, nil)
			}
		})
	}
}

func decode[M proto.Message](b []byte) (M, error) {
	var m M
	m = m.ProtoReflect().Type().New().Interface().(M)
	return m, proto.Unmarshal(b, m)
}

// encode returns original if that decodes to m, and else a new encoding of m.
func encode[M proto.Message](m M, original []byte) ([]byte, error) {
	if !m.ProtoReflect().IsValid() {
		return nil, errors.New("message is nil")
	}
	if was, err := decode[M](original); err == nil && proto.Equal(m, was) {
		return original, nil
	}
	return proto.Marshal(m)
}
