package cri

import (
	"fmt"
	"hash/maphash"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"google.golang.org/protobuf/proto"
	runtimeapi "k8s.io/cri-api/pkg/apis/runtime/v1"

	"github.com/lastout/lastout/shutdown"
)

const declaredPorts = `[{"containerPort":1},{"name":"admin","containerPort":15000,"protocol":"TCP"}]`

func httpHookTo(get shutdown.HTTPGet) *shutdown.Hook {
	return &shutdown.Hook{Kind: shutdown.HookHTTP, HTTP: &get}
}

var handlers = map[string]*shutdown.Hook{
	`{"exec":{"command":["sh","-c","x"]}}`: {Kind: shutdown.HookExec, Command: []string{"sh", "-c", "x"}},
	`{"sleep":{"seconds":5}}`:              {Kind: shutdown.HookSleep, Sleep: 5 * time.Second},
	`{"sleep":{"seconds":-5}}`:             {Kind: shutdown.HookSleep},
	`{"httpGet":{"port":"admin"}}`:         httpHookTo(shutdown.HTTPGet{Port: 15000}),
	`{"httpGet":{"port":"8080"}}`:          httpHookTo(shutdown.HTTPGet{Port: 8080}),
	`{"httpGet":{"port":"other"}}`:         httpHookTo(shutdown.HTTPGet{}),
	`{"httpGet":{"port":""}}`:              httpHookTo(shutdown.HTTPGet{}),
	`{"httpGet":{"path":"/q","port":443,"host":"h","scheme":"HTTPS","httpHeaders":[{"name":"A","value":"b"}]}}`: httpHookTo(
		shutdown.HTTPGet{HTTPS: true, Host: "h", Port: 443, Path: "/q", Headers: []shutdown.Header{{Name: "A", Value: "b"}}}),

	`{"tcpSocket":{"port":80}}`: nil, `{"exec":{}}`: nil, `{"exec":`: nil, `null`: nil, ``: nil,
}

func TestPreStopOf(t *testing.T) {
	for handler, want := range handlers {
		got := preStopOf(map[string]string{annotationPreStop: handler, annotationPorts: declaredPorts})
		if diff := cmp.Diff(want, got); diff != "" {
			t.Errorf("%s:\n%s", handler, diff)
		}
	}
}

func FuzzPreStopOf(f *testing.F) {
	for handler := range handlers {
		f.Add(handler, declaredPorts)
	}
	f.Add(`{"sleep":{"seconds":9223372036854775807}}`, "")
	f.Fuzz(func(t *testing.T, handler, ports string) {
		h := preStopOf(map[string]string{annotationPreStop: handler, annotationPorts: ports})
		if h != nil && (h.Sleep < 0 || h.Kind == shutdown.HookHTTP && (h.HTTP.Port < 0 || h.HTTP.Port > 65535)) {
			t.Errorf("out of range: %+v", h)
		}
	})
}

func TestPodsOfPicksSandboxAndInstances(t *testing.T) {
	const notReady, run, exit = runtimeapi.PodSandboxState_SANDBOX_NOTREADY, runtimeapi.ContainerState_CONTAINER_RUNNING, runtimeapi.ContainerState_CONTAINER_EXITED
	labels := map[string]string{labelUID: "u"}
	sandboxes := []*runtimeapi.PodSandbox{
		{Id: "old", Labels: labels, CreatedAt: 1, State: notReady},
		{Id: "ready", Labels: labels, CreatedAt: 2},
		{Id: "failed", Labels: labels, CreatedAt: 3, State: notReady},
		{Id: "no kubelet's", CreatedAt: 4},
	}
	var containers []*runtimeapi.Container
	add := func(sandbox, name string, attempt uint32, created int64, state runtimeapi.ContainerState) {
		containers = append(containers, &runtimeapi.Container{
			Id: fmt.Sprint(name, attempt), PodSandboxId: sandbox, CreatedAt: created, State: state,
			Metadata: &runtimeapi.ContainerMetadata{Name: name, Attempt: attempt},
		})
	}
	add("ready", "app", 2, 30, run)
	add("ready", "app", 1, 10, exit)
	add("ready", "stepped", 0, 20, exit)
	add("ready", "stepped", 1, 19, run)
	add("old", "done", 0, 1, exit)
	add("old", "stray", 0, 2, run)
	add("no kubelet's", "foreign", 0, 5, run)

	pods := podsOf(sandboxes, containers)
	got := []string{pods["u"].SandboxID}
	for _, c := range pods["u"].Containers {
		got = append(got, c.ID)
	}
	if diff := cmp.Diff([]string{"ready", "stray0", "app2", "stepped1"}, got); diff != "" || len(pods) != 1 {
		t.Errorf("%d pods\n%s", len(pods), diff)
	}
}

func listReply(tb testing.TB, containers ...*runtimeapi.Container) []byte {
	tb.Helper()
	reply, err := proto.Marshal(&runtimeapi.ListContainersResponse{Containers: containers})
	if err != nil {
		tb.Fatal(err)
	}
	return reply
}

func TestFingerprint(t *testing.T) {
	seed := maphash.MakeSeed()
	sum := func(containers ...*runtimeapi.Container) uint64 {
		f := fingerprint{seed: seed}
		if err := f.scan(listReply(t, containers...)); err != nil {
			t.Fatal(err)
		}
		return f.sum
	}
	a0, a1 := &runtimeapi.Container{Id: "a"}, &runtimeapi.Container{Id: "a", State: 1}
	b0, b1 := &runtimeapi.Container{Id: "b"}, &runtimeapi.Container{Id: "b", State: 1}
	if sum(a0, b1) != sum(b1, a0) {
		t.Error("the order matters")
	}
	if sum(a0, b1) == sum(a1, b0) || sum(a0, b1) == sum(b1) {
		t.Error("a change went unnoticed")
	}
}

func FuzzFingerprint(f *testing.F) {
	f.Add(listReply(f, &runtimeapi.Container{Id: "a", State: 2, CreatedAt: 5, Labels: map[string]string{"k": "v"}}))
	f.Add([]byte{0x0a, 0x05, 0x0a})
	f.Fuzz(func(t *testing.T, reply []byte) {
		once := fingerprint{seed: maphash.MakeSeed()}
		twice := once
		if once.scan(reply) != nil {
			return
		}
		if err := twice.scan([]byte(strings.Repeat(string(reply), 2))); err != nil || twice.sum != 2*once.sum {
			t.Errorf("two copies sum to %d, %v; one to %d", twice.sum, err, once.sum)
		}
	})
}

// BenchmarkPoll compares the idle poll of 330 containers with decoding their list.
func BenchmarkPoll(b *testing.B) {
	containers := make([]*runtimeapi.Container, 330)
	for i := range containers {
		pairs := map[string]string{}
		for j := range 6 {
			pairs[fmt.Sprint("io.kubernetes.container.key", j)] = strings.Repeat("v", 30)
		}
		containers[i] = &runtimeapi.Container{Id: fmt.Sprintf("%064d", i), State: 1, Labels: pairs, Annotations: pairs}
	}
	reply := listReply(b, containers...)
	for name, read := range map[string]func() error{
		"fingerprint": func() error { return (&fingerprint{seed: maphash.MakeSeed()}).scan(reply) },
		"decode":      func() error { return proto.Unmarshal(reply, &runtimeapi.ListContainersResponse{}) },
	} {
		b.Run(name, func(b *testing.B) {
			b.ReportAllocs()
			for b.Loop() {
				if err := read(); err != nil {
					b.Fatal(err)
				}
			}
		})
	}
}
