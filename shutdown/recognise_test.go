package shutdown_test

import (
	"strconv"
	"strings"
	"testing"

	"github.com/lastout/lastout/shutdown"
)

// workloadOf makes a pod from "Kind/name" and containers written as name=image. After
// a container, ",port" gives it a port, ",sh" a script, ",does:X" a chore, and a number its request in MiB.
func workloadOf(owner, containers string, annotations ...string) shutdown.Pod {
	pod := podOf("", annotations...)
	pod.Owner.Kind, pod.Owner.Name, _ = strings.Cut(owner, "/")
	if pod.Owner.Kind == "Job" {
		pod.RestartPolicy = shutdown.RestartNever
	}
	for text := range strings.FieldsSeq(containers) {
		fields := strings.Split(text, ",")
		name, image, _ := strings.Cut(fields[0], "=")
		c := running(name)
		c.Image = image
		for _, field := range fields[1:] {
			c.HasPorts, c.Scripted = c.HasPorts || field == "port", c.Scripted || field == "sh"
			if chore, ok := strings.CutPrefix(field, "does:"); ok {
				c.Chore = chore
			}
			if mib, err := strconv.Atoi(field); err == nil {
				c.MemoryRequest = int64(mib) << 20
			}
		}
		pod.Containers = append(pod.Containers, c)
	}
	return pod
}

// roles is order, with "~" before each sidecar that is not held.
func roles(plan shutdown.Plan) string {
	for i, m := range plan.Members {
		if m.Role == shutdown.Sidecar && m.Tier == 0 {
			plan.Members[i].Name = "~" + m.Name
		}
	}
	return order(plan)
}

func TestRecognition(t *testing.T) {
	const web, job, daemon = "StatefulSet/tickets", "Job/tickets", "DaemonSet/tickets"
	blind := func(p *shutdown.Pod) { p.HasSpec = false }
	label := func(key, value string) func(*shutdown.Pod) { return func(p *shutdown.Pod) { p.Labels[key] = value } }
	for name, tc := range map[string]struct {
		pod  shutdown.Pod
		want string
		// doubt is part of the first advice, if there is to be any. doubts is their number, if more than one.
		doubt  string
		doubts int
	}{
		"by image, and first":     {pod: workloadOf(web, "link=x/cloud-sql-proxy,32 api=api,512"), want: "api > link"},
		"a vendor's build":        {pod: workloadOf(web, "api out=x/aws-for-fluent-bit in=x/jaeger-agent-rhel9"), want: "api > out in"},
		"a plain last element":    {pod: workloadOf(web, "api a=mirror/linkerd/proxy b=own/proxy"), want: "api b > a", doubt: "no other container stands out"},
		"the words of a name":     {pod: workloadOf(web, "api tickets-promtail-sidecar=own/build"), want: "api > tickets-promtail-sidecar"},
		"words that are no end":   {pod: workloadOf(web, "api filebeat-operator wait-for-pgbouncer word-vector"), want: "api filebeat-operator wait-for-pgbouncer word-vector"},
		"an image with both":      {pod: workloadOf(web, "api driver=driver-with-sidecar"), want: "api driver"},
		"a program before a word": {pod: workloadOf(web, "api metrics=oauth2-proxy,port"), want: "api ~metrics"},
		"a pool before its proxy": {pod: workloadOf(web, "pgbouncer cloud-sql-proxy"), want: "pgbouncer > cloud-sql-proxy"},

		"named after it":           {pod: workloadOf("StatefulSet/audit-fluentd", "fluentd,port config-reloader gauge"), want: "fluentd gauge > config-reloader"},
		"labelled after it":        {pod: with(workloadOf(web, "in=fluentd app"), label("app.kubernetes.io/name", "fluentd")), want: "in app"},
		"first behind an injector": {pod: workloadOf(web, "istio-proxy fluent-bit gauge", "sidecar.istio.io/status={}"), want: "fluent-bit gauge > istio-proxy", doubt: "comes first"},
		"first beside the lead":    {pod: workloadOf(web, "fluent-bit tickets"), want: "tickets > fluent-bit"},
		"the default container":    {pod: workloadOf(web, "gauge pool=pgbouncer", "kubectl.kubernetes.io/default-container=pool"), want: "gauge pool"},
		"the only port":            {pod: workloadOf(web, "renew,sh pgbouncer,port"), want: "renew pgbouncer", doubt: "only port"},
		"a Job's worker":           {pod: workloadOf(job, "fetch,32 fluent-bit,900"), want: "fetch fluent-bit", doubt: `most memory by far; if it is one, add lastout/sidecars: "fluent-bit"`},
		"a Job's first":            {pod: workloadOf(job, "git-sync notify"), want: "git-sync notify", doubt: "work of its own"},
		"a Job's shipper":          {pod: workloadOf(job, "fetch,32 fluent-bit,128"), want: "fetch > fluent-bit"},
		"a word ends no Job":       {pod: workloadOf(job, "tickets upload-sidecar"), want: "tickets upload-sidecar", doubt: "work of its own"},
		"nor does Docker":          {pod: workloadOf(job, "tickets dind"), want: "tickets dind", doubt: "work of its own"},
		"a workflow's step":        {pod: with(workloadOf(job, "step-a step-b=git-sync"), label("tekton.dev/taskRun", "x")), want: "step-a step-b", doubt: "workflow"},
		"only a hint":              {pod: workloadOf(web, "tickets agent"), want: "tickets agent", doubt: "only its name"},
		"the owner has answered":   {pod: workloadOf(web, "tickets nginx", "lastout/apps=tickets,nginx"), want: "tickets nginx"},

		"a gateway among templates": {pod: workloadOf(web, "istio-proxy gauge", "inject.istio.io/templates=certs, gateway"), want: "istio-proxy gauge"},
		"Envoy beside the lead":     {pod: workloadOf(web, "tickets envoy,port"), want: "tickets ~envoy"},
		"Envoy in a gateway":        {pod: workloadOf("StatefulSet/tickets-ingress", "tickets envoy,port"), want: "tickets envoy", doubt: "gateway"},
		"App Mesh's Envoy":          {pod: workloadOf(web, "api envoy=aws-appmesh-envoy"), want: "api > envoy"},
		"held by its owner":         {pod: workloadOf(web, "api oauth2-proxy", "lastout/apps=api"), want: "api > oauth2-proxy"},
		"a sidecar with a port":     {pod: workloadOf(web, "api a-sidecar,port b-sidecar"), want: "api ~a-sidecar > b-sidecar"},

		"a tail in a toolbox":       {pod: workloadOf(web, "db out=busybox,sh,does:log-tail"), want: "db > out"},
		"a tail ends no Job":        {pod: workloadOf(job, "tickets out,does:log-tail"), want: "tickets out", doubt: "work of its own"},
		"helpers beside the lead":   {pod: workloadOf(web, "tickets rule-syncer store=memcached log-mover"), want: "tickets > log-mover > rule-syncer store"},
		"a helper with no lead":     {pod: workloadOf(web, "api,port stock-sync"), want: "api stock-sync", doubt: "no other container stands out"},
		"a helper that is larger":   {pod: workloadOf(web, "tickets,64 stock-sync,512"), want: "tickets stock-sync", doubt: "most memory"},
		"a helper in a Job":         {pod: workloadOf(job, "tickets backup"), want: "tickets backup", doubt: "work of its own"},
		"a helper in a DaemonSet":   {pod: workloadOf(daemon, "tickets disk-monitor"), want: "tickets disk-monitor", doubt: "DaemonSet"},
		"a server in front":         {pod: workloadOf(web, "nginx,port php,port"), want: "~nginx php"},
		"a server of files":         {pod: workloadOf(web, "tickets nginx,port"), want: "tickets nginx", doubt: "the pod's server"},
		"a server that is the lead": {pod: workloadOf("StatefulSet/nginx", "fluent-bit nginx,port"), want: "nginx > fluent-bit"},
		"a server that comes first": {pod: workloadOf(web, "nginx,port gauge"), want: "nginx gauge"},
		"a site of its own":         {pod: workloadOf(web, "tickets,port dashboard=nginx,port log-worker"), want: "tickets dashboard log-worker"},
		"the app's sidecar":         {pod: workloadOf(web, "api api-sidecar sidecar-two"), want: "api > api-sidecar sidecar-two"},
		"an exporter that is first": {pod: workloadOf(web, "out=mysqld-exporter,port db,port"), want: "db > out"},
		"an exporter's own pod":     {pod: workloadOf("StatefulSet/db-metrics", "out=mysqld-exporter,port link,port"), want: "out link", doubt: "comes first"},

		"a database of its own":       {pod: workloadOf(web, "tickets redis,port"), want: "tickets redis", doubt: "only its name"},
		"a server beside a port":      {pod: workloadOf(web, "tickets-cron=tickets,port nginx,port"), want: "tickets-cron nginx", doubt: "the pod's server"},
		"a helper in the app's image": {pod: workloadOf(web, "tickets=own/shop stock-sync=own/shop"), want: "tickets stock-sync", doubt: "an app's image"},
		"one agent in two parts":      {pod: workloadOf(web, "tickets=datadog/agent traces=datadog/agent"), want: "tickets traces", doubt: "an app's image"},
		"a node's agents are equals":  {pod: workloadOf(daemon, "tickets spans=otel-collector"), want: "tickets spans", doubt: "DaemonSet"},
		"a node agent's exporter":     {pod: workloadOf(daemon, "tickets out=beat-exporter"), want: "tickets > out"},
		"a task that says sidecar":    {pod: workloadOf(web, "api pgbouncer-init-sidecar"), want: "api > pgbouncer-init-sidecar"},
		"a word gives no place":       {pod: workloadOf(web, "api fluent-bit backup", "lastout/apps=api"), want: "api > backup > fluent-bit"},
		"two of a kind":               {pod: workloadOf(web, "a-sidecar b-sidecar"), want: "a-sidecar b-sidecar", doubts: 2, doubt: "comes first"},
		"a helper with a port":        {pod: workloadOf(web, "tickets stock-syncer,port"), want: "tickets stock-syncer", doubt: "service of its own"},
		"the pod's own name":          {pod: workloadOf("StatefulSet/csi-attacher", "app csi-attacher=own/driver"), want: "app csi-attacher"},
		"a DaemonSet's helpers":       {pod: workloadOf(daemon, "r=csi-node-driver-registrar plugin"), want: "~r plugin"},
		"a DaemonSet's shipper":       {pod: workloadOf(daemon, "gauge out=fluent-bit"), want: "gauge out", doubt: "DaemonSet"},
		"no spec":                     {pod: with(workloadOf(web, "fluentd pgbouncer vector api"), blind), want: "pgbouncer vector api > fluentd"},
		"no spec, but a label":        {pod: with(with(workloadOf(web, "gauge fluentd"), blind), label("app", "fluentd")), want: "gauge fluentd"},
	} {
		t.Run(name, func(t *testing.T) {
			if got := roles(shutdown.Policy{}.Plan(tc.pod)); got != tc.want {
				t.Errorf("%q, want %q", got, tc.want)
			}
			advice := shutdown.Policy{}.Advise(tc.pod)
			if tc.doubt == "" && len(advice) > 0 || tc.doubt != "" && (len(advice) != max(1, tc.doubts) || !strings.Contains(advice[0].Message, tc.doubt)) {
				t.Errorf("advice %v, want %q", advice, tc.doubt)
			}
		})
	}
}

func TestOnlyItsImageVouchesForAProgram(t *testing.T) {
	for container, want := range map[string]bool{"mesh=istio/proxyv2": true, "mesh=istio/proxyv2,sh": false, "old-istio-proxy=own": false} {
		m := shutdown.Policy{}.Plan(workloadOf("StatefulSet/api", "api "+container)).Members[1]
		if m.Role != shutdown.Sidecar || m.ExitsZero != want || (m.Drain != nil) != want {
			t.Errorf("%s: %+v", container, m)
		}
	}
}

func TestTheOperatorsEntriesReplaceOursUnderAnyName(t *testing.T) {
	pod := workloadOf("StatefulSet/api", "api log-shipper=fluent-bit pool=pgbouncer")
	for want, entry := range map[string]shutdown.Known{
		"api log-shipper > pool":   {Name: "fluent-bit", Off: true},
		"api pool > log-shipper":   {Name: "pool", Off: true},
		"api log-shipper pool":     {Name: "*", Off: true},
		"api ~pool > log-shipper":  {Name: "pgbouncer", Class: shutdown.ClassSecrets, NoHold: true},
		"api > log-shipper > pool": {Name: "git-sync", Off: true},
	} {
		if got := roles(shutdown.Policy{Catalogue: []shutdown.Known{entry}}.Plan(pod)); got != want {
			t.Errorf("%+v: %q, want %q", entry, got, want)
		}
	}
}
