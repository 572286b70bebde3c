package shutdown

const exporterEntry = "prometheus-exporter"

// common is the part of the catalogue that needs the pod's spec: sidecars that
// people add under names of their own. The first entry that fits wins.
// None is known to exit 0 on SIGTERM.
var common = []Known{
	// Log shippers and tracing agents.
	{Name: "otel-collector", Class: ClassTelemetry, use: oftenMain, also: []string{"opentelemetry-collector", "otelcol", "otel-agent", "adot-collector", "otel", "opentelemetry-agent", "oc-agent", "opencensus-agent"}},
	{Name: "grafana-agent", Class: ClassTelemetry, use: oftenMain, also: []string{"grafana-alloy", "alloy"}, images: []string{"grafana/agent", "grafana/alloy"}},
	{Name: "datadog-agent", Class: ClassTelemetry, use: oftenMain, also: []string{"dogstatsd"}, images: []string{"datadog/agent", "datadoghq/agent"}},
	{Name: "opentelemetry-auto-instrumentation", Class: ClassTelemetry, use: onlyBeside, also: []string{"autoinstrumentation-go"}},
	{Name: "collectd", Class: ClassTelemetry, use: oftenMain},
	{Name: "remote-syslog", Class: ClassTelemetry, use: oftenMain, also: []string{"remote-syslog2"}},
	{Name: "metricbeat", Class: ClassTelemetry, use: oftenMain},
	{Name: "splunk-forwarder", Class: ClassTelemetry, use: oftenMain, also: []string{"universalforwarder"}},
	{Name: "newrelic-sidecar", Class: ClassTelemetry, use: oftenMain, images: []string{"newrelic/infrastructure-k8s", "newrelic/php-daemon"}},
	{Name: "logrotate", Class: ClassTelemetry, use: oftenMain, vague: true, also: []string{"log-rotate", "log-rotator", "logrotator"}},
	{Name: "rsyslog", Class: ClassTelemetry, use: mostlyMain, also: []string{"syslog-ng"}},
	{Name: "statsd", Class: ClassTelemetry, use: mostlyMain, vague: true, also: []string{"pushgateway", "vmagent", "prometheus-agent", "zabbix-agent", "zabbix-agent2", "pmm-client", "jolokia"}},
	{Name: "logstash", Class: ClassTelemetry, use: mostlyMain, vague: true},

	// Prometheus exporters of one server each.
	{Name: "prometheus-to-sd", Class: ClassTelemetry, use: onlyBeside, also: []string{"stackdriver-prometheus-sidecar"}},
	{Name: exporterEntry, Class: ClassTelemetry, use: oftenMain, also: []string{
		"apache-exporter", "beat-exporter", "elasticsearch-exporter", "haproxy-exporter", "jmx-exporter", "memcached-exporter",
		"mongodb-exporter", "mysqld-exporter", "nats-exporter", "nginx-exporter", "pgbouncer-exporter", "php-fpm-exporter",
		"postgres-exporter", "rabbitmq-exporter", "redis-exporter", "statsd-exporter", "varnish-exporter",
		"bind-exporter", "bird-exporter", "cassandra-exporter", "clickhouse-exporter", "consul-exporter", "couchdb-exporter",
		"dnsmasq-exporter", "exportarr", "fpm-exporter", "graphite-exporter", "grok-exporter", "kafka-exporter", "logstash-exporter",
		"mariadb-exporter", "mongo-exporter", "mtail", "mysql-exporter", "nginxlog-exporter", "openldap-exporter", "openvpn-exporter",
		"pgpool2-exporter", "phpfpm-exporter", "pihole-exporter", "postfix-exporter", "postgresql-exporter", "process-exporter",
		"proxysql-exporter", "solr-exporter", "squid-exporter", "unbound-exporter", "uwsgi-exporter", "valkey-exporter",
		"vault-exporter", "vts-exporter", "wireguard-exporter", "zookeeper-exporter",
	}},

	// What keeps config, secrets and files current.
	{Name: "config-reloader", Class: ClassSecrets, use: onlyBeside, also: []string{"configmap-reload", "configmap-reloader", "config-reload", "k8s-sidecar", "configreloader"}},
	{Name: "git-sync", Class: ClassSecrets, also: []string{"gitsync"}},
	{Name: "falcoctl", Class: ClassSecrets, use: onlyBeside, vague: true},
	{Name: "consul-template", Class: ClassSecrets},
	{Name: "consul-agent", Class: ClassSecrets, use: oftenMain, also: []string{"consul-client"}},
	{Name: "secrets-provider-for-k8s", Class: ClassSecrets},
	{Name: "aws-signing-helper", Class: ClassSecrets, also: []string{"rolesanywhere-credential-helper"}},
	{Name: "azwi-proxy", Class: ClassSecrets, images: []string{"workload-identity/proxy"}},

	// Proxies and servers that the app calls.
	{Name: "pgbouncer", Class: ClassSecrets, use: oftenMain, also: []string{"pgpool", "pgcat", "pgdog", "pgadapter"}},
	{Name: "proxysql", Class: ClassSecrets, use: oftenMain},
	{Name: "twemproxy", Class: ClassSecrets, use: oftenMain, also: []string{"mcrouter"}},
	{Name: "aws-sigv4-proxy", Class: ClassSecrets, use: oftenMain, also: []string{"aws-es-proxy"}},
	{Name: "flaresolverr", Class: ClassSecrets, use: oftenMain},
	{Name: "gotenberg", Class: ClassSecrets, use: mostlyMain, vague: true, also: []string{"tika", "clamd", "clamav"}},
	{Name: "kubectl-proxy", Class: ClassSecrets, also: []string{"kubeapi-proxy"}},
	{Name: "opa", Class: ClassSecrets, use: mostlyMain, whole: true, vague: true, images: []string{"openpolicyagent/opa"}},
	// These copy the app's last writes, which a Job's end must not cut off.
	{Name: "litestream", Class: ClassSecrets, use: oftenMain, vague: true, also: []string{"xtrabackup", "wal-g", "pgbackrest"}},
	{Name: "gcsfuse", Class: ClassStorage, use: mostlyMain, vague: true, also: []string{"s3fs", "goofys"}},
	{Name: "gluetun", Class: ClassMesh, vague: true},
	// The daemon also runs containers that the app has started and not waited for.
	{Name: "dind", Class: ClassSecrets, use: oftenMain, vague: true, also: []string{"docker-in-docker", "docker-daemon", "dind-daemon"}},
	{Name: "aws-appmesh-envoy", Class: ClassMesh, use: oftenMain},

	// Proxies in front of the app.
	{Name: "kube-rbac-proxy", Class: ClassMesh, front: true, use: onlyBeside, anywhere: true},
	{Name: "oauth2-proxy", Class: ClassMesh, front: true, also: []string{"oauth-proxy", "keycloak-gatekeeper", "louketo-proxy", "gogatekeeper", "oauthproxy", "oidc-proxy"}},
	{Name: "endpoints-runtime", Class: ClassMesh, front: true},
	{Name: "ghostunnel", Class: ClassMesh, front: true, use: oftenMain, also: []string{"stunnel", "tls-proxy", "ssl-proxy"}},
	{Name: "cloudflared", Class: ClassMesh, front: true, use: oftenMain, vague: true, also: []string{"tailscale", "ngrok", "frpc", "webhookrelayd", "anubis"}},
	{Name: "envoy", Class: ClassMesh, front: true, use: mostlyMain, also: []string{"envoy-proxy"}},

	// Helpers that call the app, and would hold a lease or report health in its name.
	{Name: "csi-sidecar", Class: ClassTelemetry, front: true, use: onlyBeside, also: []string{
		"csi-provisioner", "csi-attacher", "csi-resizer", "csi-snapshotter", "driver-registrar", "csi-registrar",
		"external-provisioner", "external-attacher", "external-resizer", "external-snapshotter", "csi-external-health-monitor-controller",
		"csi-addons", "csiaddons", "livenessprobe", "liveness-probe",
	}},
	{Name: "addon-resizer", Class: ClassTelemetry, front: true, use: onlyBeside},
	{Name: "exechealthz", Class: ClassTelemetry, front: true, use: onlyBeside, also: []string{"healthz", "dnsmasq-metrics", "k8s-dns-sidecar"}},
	{Name: "leader-elector", Class: ClassTelemetry, front: true, use: onlyBeside},
	// Contour's: its hook drains Envoy, whose own hook waits for that.
	{Name: "shutdown-manager", Class: ClassTelemetry, front: true, use: onlyBeside, vague: true},
	{Name: "kube-mgmt", Class: ClassTelemetry, front: true, use: onlyBeside},
}
