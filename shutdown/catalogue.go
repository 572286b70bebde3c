package shutdown

import "strings"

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
	// Off turns off the built-in entries of this name, and keeps the catalogue
	// from taking a container of this name for a sidecar.
	Off bool

	// drainFor takes the place of Drain where the action depends on the pod.
	drainFor func(Pod, Container) *Drain
	// also lists other spellings. Like Name, each may end a container's name or its image's.
	also []string
	// images lists endings of repositories, in whole path elements, whose last
	// element is too plain to match alone.
	images []string
	// whole says that the name is a common word, which proves nothing as part of a longer one.
	whole bool
	// anywhere lets the spellings come at any place in a container's name, and not only last.
	anywhere bool
	// servesFiles says that the program may be a site of its own, which the other containers fill.
	servesFiles bool
	// needsPort limits the entry to containers that declare a port.
	needsPort bool
	use       use
	// namesBlind lets the name of an oftenMain program count without the pod's spec.
	namesBlind bool
	// vague entries do not say what the container has left to do when the apps are
	// done: most name a purpose and no program. They do not apply in a Job.
	vague bool
	// front is NoHold for a sidecar that calls its app, unless any annotation made
	// it one. Held, it would go on taking work for an app that has gone.
	front bool
	// outlastsAll says that the program ends only when every other container has.
	outlastsAll bool
}

// use is how a program is deployed, which sets how much proof it takes to call it a sidecar.
// The zero value is for one that mostly runs beside an app.
type use int

const (
	// onlyBeside programs are of no use alone, so they count in a DaemonSet too.
	onlyBeside use = iota + 1
	// oftenMain programs need another container to be the app if they come first.
	oftenMain
	// mostlyMain programs need that wherever they come.
	mostlyMain
	// eitherWay entries fit apps as well as sidecars, so everything in the pod has to agree.
	eitherWay
)

// builtIn is the part of the catalogue whose names count without the pod's spec;
// see common for the rest. Knative's queue-proxy is absent on purpose: see pinned.
var builtIn = []Known{
	{
		Name: "istio-proxy", Class: ClassMesh, Markers: []string{"sidecar.istio.io/status"}, ExitsZero: true,
		Unless: []string{"inject.istio.io/templates=gateway", "gateway.istio.io/managed"},

		drainFor: istioDrain, also: []string{"proxyv2"},
	},
	// No drain action: SIGTERM and /shutdown both close its outbound listener too.
	{Name: "linkerd-proxy", Class: ClassMesh, Markers: []string{"linkerd.io/proxy-version", "linkerd.io/control-plane-ns"}, ExitsZero: true, images: []string{"linkerd/proxy", "linkerd-io/proxy"}},
	{Name: "consul-dataplane*", Class: ClassMesh, Markers: []string{consulMarker}, drainFor: consulDrain, images: []string{"consul-dataplane"}},
	{Name: "envoy-sidecar", Class: ClassMesh, Markers: []string{consulMarker}, whole: true},
	// On SIGUSR2, which Kuma's hook sends to its native sidecar, kuma-dp drains only inbound listeners.
	{Name: "kuma-sidecar", Class: ClassMesh, Markers: []string{"kuma.io/sidecar-injected"}, Drain: &Drain{Signal: "SIGUSR2"}, also: []string{"kuma-dp"}},
	// No drain action: App Mesh's drain on SIGTERM takes in the outbound listeners.
	{Name: "envoy", Class: ClassMesh, Markers: []string{appMeshMarker + "=enabled"}, NeedsMarker: true, whole: true},

	{Name: "gke-gcsfuse-sidecar", Class: ClassStorage, Markers: []string{"gke-gcsfuse/volumes"}, also: []string{"gcs-fuse-csi-driver-sidecar-mounter"}, outlastsAll: true},
	{Name: "gke-gcsfuse-metadata-prefetch", Class: ClassTelemetry, Markers: []string{"gke-gcsfuse/volumes"}},

	// The agent's hook revokes the token that the app is still using.
	{Name: "vault-agent", Class: ClassSecrets, Markers: []string{"vault.hashicorp.com/agent-inject-status"}, DeferPreStop: true},
	// Only its shutdown ends its subscriptions, and it needs a live app to hand over its actors.
	{Name: "daprd", Class: ClassSecrets, Markers: []string{"dapr.io/sidecar-injected", "dapr.io/enabled=true"}, ExitsZero: true, NoHold: true},
	// The database proxies have no inbound work to shed.
	{Name: "cloud-sql-proxy", Class: ClassSecrets, also: []string{"gce-proxy", "cloud-sql-auth-proxy", "cloudsqlproxy"}},
	{Name: "cloudsql-proxy", Class: ClassSecrets},
	{Name: "csql-*", Class: ClassSecrets, Markers: []string{"cloudsql.cloud.google.com/*"}, NeedsMarker: true},
	{Name: "alloydb-auth-proxy", Class: ClassSecrets, also: []string{"alloydb-proxy"}},
	{Name: "spiffe-helper", Class: ClassSecrets, use: oftenMain},

	{Name: "otc-container", Class: ClassTelemetry, Markers: []string{"sidecar.opentelemetry.io/injected"}, NeedsMarker: true, ExitsZero: true},
	{Name: "jaeger-agent", Class: ClassTelemetry, Markers: []string{"sidecar.jaegertracing.io/injected"}},
	{Name: "datadog-agent-injected", Class: ClassTelemetry, Markers: []string{"agent.datadoghq.com/sidecar"}},
	{Name: "xray-daemon", Class: ClassTelemetry, Markers: []string{appMeshMarker + "=enabled"}, also: []string{"x-ray-daemon"}},
	{Name: "fluent-bit", Class: ClassTelemetry, also: []string{"fluentbit"}, use: oftenMain, namesBlind: true},
	{Name: "fluentd", Class: ClassTelemetry, use: oftenMain, namesBlind: true},
	{Name: "filebeat", Class: ClassTelemetry, use: oftenMain},
	{Name: "promtail", Class: ClassTelemetry, use: oftenMain},
	{Name: "vector", Class: ClassTelemetry, use: oftenMain, whole: true},
	{Name: "telegraf", Class: ClassTelemetry, Markers: []string{"telegraf.influxdata.com/*"}, use: oftenMain},
	{Name: "aws-otel-collector", Class: ClassTelemetry, use: oftenMain},
	{Name: "cloudwatch-agent", Class: ClassTelemetry, use: oftenMain},
}

const (
	consulMarker  = "consul.hashicorp.com/connect-inject-status"
	appMeshMarker = "appmesh.k8s.aws/sidecarInjectorWebhook"
)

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
		return ok && (!valued || holds(got, want))
	}
	for k, got := range set {
		if glob(key, k) && (!valued || holds(got, want)) {
			return true
		}
	}
	return false
}

// holds reports whether a value is the wanted one, or a list with commas that has it.
func holds(value, want string) bool {
	for item := range strings.SplitSeq(value, ",") {
		if strings.TrimSpace(item) == want {
			return true
		}
	}
	return value == want
}

func glob(pattern, s string) bool {
	if prefix, ok := strings.CutSuffix(pattern, "*"); ok {
		return strings.HasPrefix(s, prefix)
	}
	return pattern == s
}
