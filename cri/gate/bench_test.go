package gate

import (
	"context"
	"crypto/sha256"
	"fmt"
	"slices"
	"testing"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	runtimeapi "k8s.io/cri-api/pkg/apis/runtime/v1"
)

func BenchmarkListContainers(b *testing.B) {
	compare(b, func(c runtimeapi.RuntimeServiceClient) error {
		_, err := c.ListContainers(b.Context(), &runtimeapi.ListContainersRequest{})
		return err
	})
}

func BenchmarkSmallestCall(b *testing.B) {
	compare(b, func(c runtimeapi.RuntimeServiceClient) error {
		_, err := c.Version(b.Context(), &runtimeapi.VersionRequest{})
		return err
	})
}

// compare alternates direct and gated calls, so that both meet the same load,
// and reports the ratio of their medians.
func compare(b *testing.B, call func(runtimeapi.RuntimeServiceClient) error) {
	socket := serveRuntime(b, fullNode())
	upstream, err := Dial(socket, nil)
	must(b, err)
	b.Cleanup(func() { _ = upstream.Close() })
	l, g := listenUnix(b), New(Options{Upstream: upstream, OnLatency: func(time.Duration) {}})
	go func() { _ = g.Serve(l) }()
	b.Cleanup(g.Stop)

	clients := []runtimeapi.RuntimeServiceClient{kubeletClient(b, socket), kubeletClient(b, l.Addr().String())}
	var times [2][]time.Duration
	for b.Loop() {
		for i, c := range clients {
			start := time.Now()
			must(b, call(c))
			times[i] = append(times[i], time.Since(start))
		}
	}
	median := func(d []time.Duration) float64 {
		slices.Sort(d)
		return float64(d[len(d)/2])
	}
	direct, gated := median(times[0]), median(times[1])
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(direct, "direct-ns")
	b.ReportMetric(gated, "gate-ns")
	b.ReportMetric(gated/direct, "gate/direct")
}

// kubeletClient dials as the kubelet does, with gRPC's default windows and buffers.
func kubeletClient(b *testing.B, socket string) runtimeapi.RuntimeServiceClient {
	conn, err := grpc.NewClient("unix://"+socket, grpc.WithTransportCredentials(insecure.NewCredentials()),
		grpc.WithDefaultCallOptions(grpc.MaxCallRecvMsgSize(16<<20)))
	must(b, err)
	b.Cleanup(func() { _ = conn.Close() })
	return runtimeapi.NewRuntimeServiceClient(conn)
}

type listRuntime struct {
	runtimeapi.UnimplementedRuntimeServiceServer
	containers []*runtimeapi.Container
}

func (*listRuntime) Version(context.Context, *runtimeapi.VersionRequest) (*runtimeapi.VersionResponse, error) {
	return &runtimeapi.VersionResponse{Version: "0.1.0", RuntimeName: "containerd", RuntimeApiVersion: "v1"}, nil
}

func (r *listRuntime) ListContainers(context.Context, *runtimeapi.ListContainersRequest) (*runtimeapi.ListContainersResponse, error) {
	return &runtimeapi.ListContainersResponse{Containers: r.containers}, nil
}

// fullNode has 110 pods of 3 containers, labelled as the kubelet labels them.
func fullNode() *listRuntime {
	id := func(parts ...any) string { return fmt.Sprintf("%x", sha256.Sum256(fmt.Append(nil, parts...))) }
	r := &listRuntime{}
	for pod := range 110 {
		for _, name := range []string{"app", "istio-proxy", "fluent-bit"} {
			image := "sha256:" + id(name)
			r.containers = append(r.containers, &runtimeapi.Container{
				Id: id(pod, name), PodSandboxId: id(pod), Metadata: &runtimeapi.ContainerMetadata{Name: name},
				Image: &runtimeapi.ImageSpec{Image: image, UserSpecifiedImage: "example.com/shop/" + name + ":1.2.3"}, ImageRef: image,
				State: runtimeapi.ContainerState_CONTAINER_RUNNING, CreatedAt: 1_700_000_000_000_000_000,
				Labels: map[string]string{
					"io.kubernetes.container.name": name,
					"io.kubernetes.pod.name":       "checkout-" + id(pod)[:15],
					"io.kubernetes.pod.namespace":  "shop",
					"io.kubernetes.pod.uid":        id(pod)[:36],
				},
				Annotations: map[string]string{
					"io.kubernetes.container.hash":                     id(name)[:8],
					"io.kubernetes.container.ports":                    `[{"name":"http","containerPort":8080,"protocol":"TCP"}]`,
					"io.kubernetes.container.restartCount":             "0",
					"io.kubernetes.container.terminationMessagePath":   "/dev/termination-log",
					"io.kubernetes.container.terminationMessagePolicy": "File",
					"io.kubernetes.pod.terminationGracePeriod":         "30",
				},
			})
		}
	}
	return r
}
