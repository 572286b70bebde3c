package probe

import (
	"context"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"google.golang.org/grpc"
	runtimeapi "k8s.io/cri-api/pkg/apis/runtime/v1"

	"github.com/lastout/lastout/daemon/config"
)

const podList = `{"apiVersion": "v1", "kind": "PodList", "items": [
	{"metadata": {"namespace": "shop", "name": "pulling", "uid": "pulling", "creationTimestamp": "NOW"}, "spec": {"containers": [{"name": "app"}]},
		"status": {"containerStatuses": [{"name": "app", "state": {"waiting": {"reason": "ContainerCreating"}}}]}},
	{"metadata": {"namespace": "shop", "name": "mistyped", "uid": "mistyped", "creationTimestamp": "NOW"}, "spec": {"containers": [{"name": "app"}]},
		"status": {"containerStatuses": [{"name": "app", "state": {"waiting": {"reason": "ImagePullBackOff"}}}]}},
	{"metadata": {"namespace": "shop", "name": "migrating", "uid": "migrating", "creationTimestamp": "NOW"}, "spec": {"containers": [{"name": "main"}]},
		"status": {"initContainerStatuses": [{"name": "app", "containerID": "fake://migrating-app", "state": {"running": {}}}],
			"containerStatuses": [{"name": "main", "state": {"waiting": {"reason": "PodInitializing"}}}]}},
	{"metadata": {"namespace": "shop", "name": "serving", "uid": "serving"}, "spec": {"containers": [{"name": "app"}]},
		"status": {"containerStatuses": [{"name": "app", "containerID": "fake://serving-app", "state": {"running": {}}}]}},
	{"metadata": {"namespace": "shop", "name": "draining", "uid": "draining", "deletionTimestamp": "2026-03-01T12:00:00Z"}, "spec": {"containers": [{"name": "app"}]}},
	{"metadata": {"namespace": "shop", "name": "finalizing", "uid": "finalizing", "deletionTimestamp": "2026-03-01T12:00:00Z"}, "spec": {"containers": [{"name": "app"}]}}
]}`

// fakeRuntime has one container in each pod, in the given state.
type fakeRuntime struct {
	runtimeapi.UnimplementedRuntimeServiceServer
	pods map[string]runtimeapi.ContainerState
}

func (*fakeRuntime) Version(context.Context, *runtimeapi.VersionRequest) (*runtimeapi.VersionResponse, error) {
	return &runtimeapi.VersionResponse{RuntimeName: "fake"}, nil
}

func (r *fakeRuntime) ListPodSandbox(context.Context, *runtimeapi.ListPodSandboxRequest) (*runtimeapi.ListPodSandboxResponse, error) {
	var list runtimeapi.ListPodSandboxResponse
	for name := range r.pods {
		list.Items = append(list.Items, &runtimeapi.PodSandbox{
			Id: name, Metadata: &runtimeapi.PodSandboxMetadata{Namespace: "shop", Name: name, Uid: name},
			Labels: map[string]string{"io.kubernetes.pod.uid": name},
		})
	}
	return &list, nil
}

func (r *fakeRuntime) ListContainers(context.Context, *runtimeapi.ListContainersRequest) (*runtimeapi.ListContainersResponse, error) {
	var list runtimeapi.ListContainersResponse
	for name, state := range r.pods {
		list.Containers = append(list.Containers, &runtimeapi.Container{
			Id: name + "-app", PodSandboxId: name, State: state, CreatedAt: time.Now().Add(-5 * time.Minute).UnixNano(), Metadata: &runtimeapi.ContainerMetadata{Name: "app"},
		})
	}
	return &list, nil
}

func TestUnsettled(t *testing.T) {
	root := t.TempDir()
	listener, err := net.Listen("unix", filepath.Join(root, "cri.sock"))
	if err != nil {
		t.Fatal(err)
	}
	runtime := grpc.NewServer()
	runtimeapi.RegisterRuntimeServiceServer(runtime, &fakeRuntime{pods: map[string]runtimeapi.ContainerState{
		"migrating":  runtimeapi.ContainerState_CONTAINER_RUNNING,
		"serving":    runtimeapi.ContainerState_CONTAINER_RUNNING,
		"draining":   runtimeapi.ContainerState_CONTAINER_RUNNING,
		"finalizing": runtimeapi.ContainerState_CONTAINER_EXITED,
	}})
	go func() { _ = runtime.Serve(listener) }()
	defer runtime.Stop()

	api := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		_, _ = io.WriteString(w, strings.ReplaceAll(podList, "NOW", time.Now().Format(time.RFC3339)))
	}))
	defer api.Close()
	kubeconfig := `{"current-context": "c", "contexts": [{"name": "c", "context": {"cluster": "c"}}], "clusters": [{"name": "c", "cluster": {"server": "` + api.URL + `"}}]}`
	if err := os.WriteFile(filepath.Join(root, "kubeconfig"), []byte(kubeconfig), 0o600); err != nil {
		t.Fatal(err)
	}
	cfg := config.Config{Kubeconfig: "/kubeconfig", NodeName: "node-1"}

	got, err := Unsettled(t.Context(), root, "/cri.sock", cfg)
	if diff := cmp.Diff([]string{"shop/draining", "shop/pulling"}, got); diff != "" || err != nil {
		t.Errorf("error %v; pods (-want +got):\n%s", err, diff)
	}
	api.Close()
	if got, err := Unsettled(t.Context(), root, "/cri.sock", cfg); len(got) > 0 || err != nil {
		t.Errorf("without the API server: %v, %v; want nothing to wait for", got, err)
	}
}
