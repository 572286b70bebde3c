package shutdown

// common is the part of the catalogue that needs the pod's spec: sidecars that
// people add under names of their own. The first entry that fits wins, so
// programs come before vague words. None is known to exit 0 on SIGTERM.
var common = []Known{
	// Log shippers and tracing agents.
	{Name: "otel-collector", Class: ClassTelemetry, use: oftenMain, also: []string{"opentelemetry-collector", "otelcol", "otel-agent", "adot-collector"}},
	{Name: "grafana-agent", Class: ClassTelemetry, use: oftenMain, also: []string{"grafana-alloy"}, images: []string{"grafana/agent", "grafana/alloy"}},
	{Name: "datadog-agent", Class: ClassTelemetry, use: oftenMain, also: []string{"dogstatsd"}, images: []string{"datadog/agent", "datadoghq/agent"}},
	{Name: "opentelemetry-auto-instrumentation", Class: ClassTelemetry, use: onlyBeside, also: []string{"autoinstrumentation-go"}},
	{Name: "metricbeat", Class: ClassTelemetry, use: oftenMain},
	{Name: "splunk-forwarder", Class: ClassTelemetry, use: oftenMain, also: []string{"universalforwarder"}},
	{Name: "newrelic-sidecar", Class: ClassTelemetry, use: oftenMain, images: []string{"newrelic/infrastructure-k8s", "newrelic/php-daemon"}},
	{Name: "logrotate", Class: ClassTelemetry, use: oftenMain, vague: true, also: []string{"log-rotate", "log-rotator", "logrotator"}},
	{Name: "rsyslog", Class: ClassTelemetry, use: mostlyMain, also: []string{"syslog-ng"}},
	{Name: "logstash", Class: ClassTelemetry, use: mostlyMain, vague: true},

	// Prometheus exporters of one server each.
	{Name: "prometheus-to-sd", Class: ClassTelemetry, use: onlyBeside, also: []string{"stackdriver-prometheus-sidecar"}},
	{Name: "prometheus-exporter", Class: ClassTelemetry, use: oftenMain, also: []string{
		"apache-exporter", "beat-exporter", "elasticsearch-exporter", "haproxy-exporter", "jmx-exporter", "memcached-exporter",
		"mongodb-exporter", "mysqld-exporter", "nats-exporter", "nginx-exporter", "pgbouncer-exporter", "php-fpm-exporter",
		"postgres-exporter", "rabbitmq-exporter", "redis-exporter", "statsd-exporter", "varnish-exporter",
	}},

	// What keeps config, secrets and files current.
	{Name: "config-reloader", Class: ClassSecrets, use: onlyBeside, also: []string{"configmap-reload", "configmap-reloader", "config-reload", "k8s-sidecar"}},
	{Name: "git-sync", Class: ClassSecrets, also: []string{"gitsync"}},
	{Name: "consul-template", Class: ClassSecrets},
	{Name: "consul-agent", Class: ClassSecrets, use: oftenMain, also: []string{"consul-client"}},
	{Name: "secrets-provider-for-k8s", Class: ClassSecrets},
	{Name: "azwi-proxy", Class: ClassSecrets, images: []string{"workload-identity/proxy"}},

	// Proxies and servers that the app calls.
	{Name: "pgbouncer", Class: ClassSecrets, use: oftenMain, also: []string{"pgpool", "pgcat"}},
	{Name: "proxysql", Class: ClassSecrets, use: oftenMain},
	{Name: "twemproxy", Class: ClassSecrets, use: oftenMain, also: []string{"mcrouter"}},
	{Name: "aws-sigv4-proxy", Class: ClassSecrets, use: oftenMain, also: []string{"aws-es-proxy"}},
	{Name: "kubectl-proxy", Class: ClassSecrets, also: []string{"kubeapi-proxy"}},
	{Name: "opa", Class: ClassSecrets, use: mostlyMain, whole: true, vague: true},
	// The daemon also runs containers that the app has started and not waited for.
	{Name: "dind", Class: ClassSecrets, use: oftenMain, vague: true, also: []string{"docker-in-docker", "docker-daemon", "dind-daemon"}},
	{Name: "aws-appmesh-envoy", Class: ClassMesh, use: oftenMain},

	// Proxies in front of the app.
	{Name: "kube-rbac-proxy", Class: ClassMesh, front: true, use: onlyBeside},
	{Name: "oauth2-proxy", Class: ClassMesh, front: true, also: []string{"oauth-proxy", "keycloak-gatekeeper", "louketo-proxy", "gogatekeeper"}},
	{Name: "endpoints-runtime", Class: ClassMesh, front: true},
	{Name: "ghostunnel", Class: ClassMesh, front: true, use: oftenMain, also: []string{"stunnel", "tls-proxy", "ssl-proxy"}},
	{Name: "envoy", Class: ClassMesh, front: true, use: mostlyMain, also: []string{"envoy-proxy"}},

	// Helpers that call the app, and would hold a lease or report health in its name.
	{Name: "csi-sidecar", Class: ClassTelemetry, front: true, use: onlyBeside, also: []string{
		"csi-provisioner", "csi-attacher", "csi-resizer", "csi-snapshotter", "driver-registrar", "csi-registrar",
		"external-provisioner", "external-attacher", "external-resizer", "external-snapshotter", "csi-external-health-monitor-controller",
		"livenessprobe", "liveness-probe",
	}},
	{Name: "addon-resizer", Class: ClassTelemetry, front: true, use: onlyBeside},
	{Name: "exechealthz", Class: ClassTelemetry, front: true, use: onlyBeside, also: []string{"healthz"}},
	{Name: "leader-elector", Class: ClassTelemetry, front: true, use: onlyBeside},
	{Name: "kube-mgmt", Class: ClassTelemetry, front: true, use: onlyBeside},

	// Words for a purpose. An exporter with no port may well export data.
	{Name: "exporter", Class: ClassTelemetry, vague: true, use: oftenMain, needsPort: true},
	{Name: "metrics", Class: ClassTelemetry, vague: true, use: oftenMain, needsPort: true, whole: true},
	{Name: "log-shipper", Class: ClassTelemetry, vague: true, use: oftenMain, also: []string{
		"log-collector", "log-forwarder", "log-agent", "logging-agent", "log-tailer", "log-router", "metrics-exporter",
	}},
	{Name: "config-watcher", Class: ClassSecrets, vague: true, use: oftenMain, also: []string{
		"config-updater", "config-sync", "cert-reloader", "certs-reloader", "secret-reloader", "secrets-reloader", "cert-refresh", "certs-refresh",
	}},
	{Name: "db-proxy", Class: ClassSecrets, vague: true, use: oftenMain, also: []string{"sql-proxy", "postgres-proxy", "postgresql-proxy", "mysql-proxy"}},
	{Name: "auth-proxy", Class: ClassMesh, vague: true, use: mostlyMain, front: true},
	// With a port it may be a proxy in front.
	{Name: "sidecar", Class: ClassTelemetry, vague: true, use: oftenMain, needsPort: true, front: true},
	{Name: "sidecar", Class: ClassTelemetry, vague: true, use: oftenMain},
}

// hints end the names of many sidecars and of many apps. They decide nothing, and
// only make a plan ask.
var hints = []string{
	"proxy", "tunnel", "nginx", "haproxy", "agent", "helper", "logs", "logger", "exporter", "metrics", "reloader", "watcher", "sync", "syncer",
}
