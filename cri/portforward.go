package cri

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"strings"

	"golang.org/x/net/websocket"
	runtimeapi "k8s.io/cri-api/pkg/apis/runtime/v1"
)

const (
	// In the runtimes' port forwarding, a message's first byte is its channel, and
	// a channel's first two bytes repeat the port.
	forwardProtocol = "v4.channel.k8s.io"
	dataChannel     = 0
	portPrefix      = 2
	maxForwardFrame = 1 << 20
)

// dialPod connects to a port on a pod's own loopback. The runtime does the
// dialling, as for kubectl port-forward, since the daemon may not enter a namespace.
func (c *Client) dialPod(ctx context.Context, sandboxID string, port int) (io.ReadWriteCloser, error) {
	sandbox, err := c.runtime.PodSandboxStatus(ctx, &runtimeapi.PodSandboxStatusRequest{PodSandboxId: sandboxID})
	if err != nil {
		return nil, fmt.Errorf("find the pod's network: %w", err)
	}
	if onHostNetwork(sandbox.GetStatus()) {
		return nil, errors.New("the pod is on the host's network, where the port may be another program's")
	}
	stream, err := c.runtime.PortForward(ctx, &runtimeapi.PortForwardRequest{PodSandboxId: sandboxID, Port: []int32{int32(port)}})
	if err != nil {
		return nil, fmt.Errorf("ask the runtime to forward port %d: %w", port, err)
	}
	// The URL holds a token, so no error quotes it.
	rest, isHTTP := strings.CutPrefix(stream.GetUrl(), "http")
	config, err := websocket.NewConfig("ws"+rest, "http://localhost")
	if err != nil || !isHTTP {
		return nil, errors.New("the runtime gave no valid address for its streaming server")
	}
	// The address comes from the runtime itself, whose certificate is self-signed.
	config.Protocol, config.TlsConfig = []string{forwardProtocol}, &tls.Config{InsecureSkipVerify: true}
	socket, err := config.DialContext(ctx)
	if err != nil {
		return nil, fmt.Errorf("cannot reach the runtime's streaming server at %s", config.Location.Host)
	}
	socket.MaxPayloadBytes = maxForwardFrame
	return &forwarded{socket: socket, skip: portPrefix}, nil
}

// forwarded is the data channel of one forwarded port.
type forwarded struct {
	socket *websocket.Conn
	unread []byte
	// skip counts the bytes of the port's prefix that are yet to come.
	skip int
}

func (f *forwarded) Read(p []byte) (int, error) {
	for len(f.unread) == 0 {
		var message []byte
		if err := websocket.Message.Receive(f.socket, &message); err != nil {
			return 0, err
		}
		// The other channel carries the runtime's error, after which it hangs up.
		if len(message) > 0 && message[0] == dataChannel {
			skipped := min(f.skip, len(message)-1)
			f.unread, f.skip = message[1+skipped:], f.skip-skipped
		}
	}
	n := copy(p, f.unread)
	f.unread = f.unread[n:]
	return n, nil
}

func (f *forwarded) Write(p []byte) (int, error) {
	if err := websocket.Message.Send(f.socket, append([]byte{dataChannel}, p...)); err != nil {
		return 0, err
	}
	return len(p), nil
}

func (f *forwarded) Close() error { return f.socket.Close() }
