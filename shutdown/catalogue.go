package shutdown

import (
	"slices"
	"strings"
)

// Class is what a catalogued sidecar does, which fixes its place in the order.
type Class string

// The classes, in the order in which they stop: each may need those after it.
const (
	ClassTelemetry Class = "telemetry"
	ClassSecrets   Class = "secrets"
	ClassStorage   Class = "storage"
	ClassMesh      Class = "mesh"
)

// Classes returns every class, in the order in which they stop.
func Classes() []Class { return []Class{ClassTelemetry, ClassSecrets, ClassStorage, ClassMesh} }

// Known is one entry of the catalogue of sidecars.
type Known struct {
	// Name is the container's name. A final "*" matches any ending.
	Name  string
	Class Class
	// Markers are labels or annotations, as "key" or "key=value", of which the
	// product's injector leaves at least one on the pod.
	Markers []string
	// NeedsMarker says that the name alone proves nothing.
	NeedsMarker bool
	// Unless lists markers of pods in which this container is the app.
	Unless []string
	// ExitsZero says that the program exits 0 on SIGTERM.
	ExitsZero bool
	// DeferPreStop runs the container's exec hook at its turn.
	DeferPreStop bool
	// Drain, if set, is done when the container's stop signal is held back.
	Drain *Drain
	// NoHold signals the container with the apps, unless an annotation names it.
	NoHold bool

	// drainFor takes the place of Drain where the action depends on the pod.
	drainFor func(Pod, Container) *Drain
	// oftenMain entries are not believed of a pod's first container.
	oftenMain bool
}

// builtIn is the catalogue. Knative's queue-proxy is absent on purpose: see pinned.
var builtIn = []Known{
	{
		Name: "istio-proxy", Class: ClassMesh, Markers: []string{"sidecar.istio.io/status"}, ExitsZero: true,
		Unless: []string{"inject.istio.io/templates=gateway", "gateway.istio.io/managed"},

		drainFor: istioDrain,
	},
	// No drain action: SIGTERM and /shutdown both close its outbound listener too.
	{Name: "linkerd-proxy", Class: ClassMesh, Markers: []string{"linkerd.io/proxy-version", "linkerd.io/control-plane-ns"}, ExitsZero: true},
	{Name: "consul-dataplane*", Class: ClassMesh, Markers: []string{consulMarker}, drainFor: consulDrain},
	{Name: "envoy-sidecar", Class: ClassMesh, Markers: []string{consulMarker}},
	// On SIGUSR2, which Kuma's hook sends to its native sidecar, kuma-dp drains only inbound listeners.
	{Name: "kuma-sidecar", Class: ClassMesh, Markers: []string{"kuma.io/sidecar-injected"}, Drain: &Drain{Signal: "SIGUSR2"}},
	// No drain action: App Mesh's drain on SIGTERM takes in the outbound listeners.
	{Name: "envoy", Class: ClassMesh, Markers: []string{appMeshMarker + "=enabled"}, NeedsMarker: true},

	{Name: "gke-gcsfuse-sidecar", Class: ClassStorage, Markers: []string{"gke-gcsfuse/volumes"}},
	{Name: "gke-gcsfuse-metadata-prefetch", Class: ClassTelemetry, Markers: []string{"gke-gcsfuse/volumes"}},

	// The agent's hook revokes the token that the app is still using.
	{Name: "vault-agent", Class: ClassSecrets, Markers: []string{"vault.hashicorp.com/agent-inject-status"}, DeferPreStop: true},
	// Only its shutdown ends its subscriptions, and it needs a live app to hand over its actors.
	{Name: "daprd", Class: ClassSecrets, Markers: []string{"dapr.io/sidecar-injected", "dapr.io/enabled=true"}, ExitsZero: true, NoHold: true},
	// The database proxies have no inbound work to shed.
	{Name: "cloud-sql-proxy", Class: ClassSecrets},
	{Name: "cloudsql-proxy", Class: ClassSecrets},
	{Name: "csql-*", Class: ClassSecrets, Markers: []string{"cloudsql.cloud.google.com/*"}, NeedsMarker: true},
	{Name: "alloydb-auth-proxy", Class: ClassSecrets},
	{Name: "spiffe-helper", Class: ClassSecrets, oftenMain: true},

	{Name: "otc-container", Class: ClassTelemetry, Markers: []string{"sidecar.opentelemetry.io/injected"}, NeedsMarker: true, ExitsZero: true},
	{Name: "jaeger-agent", Class: ClassTelemetry, Markers: []string{"sidecar.jaegertracing.io/injected"}},
	{Name: "datadog-agent-injected", Class: ClassTelemetry, Markers: []string{"agent.datadoghq.com/sidecar"}},
	{Name: "xray-daemon", Class: ClassTelemetry, Markers: []string{appMeshMarker + "=enabled"}},
	{Name: "fluent-bit", Class: ClassTelemetry},
	{Name: "fluentd", Class: ClassTelemetry},
	{Name: "filebeat", Class: ClassTelemetry, oftenMain: true},
	{Name: "promtail", Class: ClassTelemetry, oftenMain: true},
	{Name: "vector", Class: ClassTelemetry, oftenMain: true},
	{Name: "telegraf", Class: ClassTelemetry, oftenMain: true},
	{Name: "aws-otel-collector", Class: ClassTelemetry, oftenMain: true},
	{Name: "cloudwatch-agent", Class: ClassTelemetry, oftenMain: true},
}

const (
	consulMarker  = "consul.hashicorp.com/connect-inject-status"
	appMeshMarker = "appmesh.k8s.aws/sidecarInjectorWebhook"
)

// match is a container's entry in the catalogue.
type match struct {
	Known
	// marker is the injector's mark found on the pod, or "" if only the name matched.
	marker string
}

// lookup finds a container in the catalogue. The operator's entries come first,
// so that they can replace ours.
func (p Policy) lookup(pod Pod, c Container) (match, bool) {
	for _, list := range [][]Known{p.Catalogue, builtIn} {
		i := slices.IndexFunc(list, func(k Known) bool { return glob(k.Name, c.Name) })
		if i < 0 {
			continue
		}
		m := match{Known: list[i], marker: pod.firstMarker(list[i].Markers)}
		isApp := c.Gateway && m.Class == ClassMesh || pod.firstMarker(m.Unless) != ""
		return m, !isApp && (m.marker != "" || !m.NeedsMarker)
	}
	return match{}, false
}

// firstMarker returns the first of markers that the pod has as a label or an annotation.
func (p Pod) firstMarker(markers []string) string {
	for _, m := range markers {
		if hasPair(p.Labels, m) || hasPair(p.Annotations, m) {
			return m
		}
	}
	return ""
}

// hasPair reports whether set holds "key" or "key=value". The key may end in "*".
func hasPair(set map[string]string, pair string) bool {
	key, want, valued := strings.Cut(pair, "=")
	if !strings.HasSuffix(key, "*") {
		got, ok := set[key]
		return ok && (!valued || got == want)
	}
	for k, got := range set {
		if glob(key, k) && (!valued || got == want) {
			return true
		}
	}
	return false
}

func glob(pattern, s string) bool {
	if prefix, ok := strings.CutSuffix(pattern, "*"); ok {
		return strings.HasPrefix(s, prefix)
	}
	return pattern == s
}
