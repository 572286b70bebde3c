package shutdown

const helperEntry = "helper"

// purposes is the part of the catalogue that says what a container is for, and not
// which program it runs. Each entry is vague, so none ends a Job.
var purposes = []Known{
	// An exporter with no port may well export data.
	{Name: "exporter", Class: ClassTelemetry, vague: true, use: oftenMain, needsPort: true},
	{Name: "metrics", Class: ClassTelemetry, vague: true, use: oftenMain, needsPort: true, whole: true},
	{Name: "log-shipper", Class: ClassTelemetry, vague: true, use: oftenMain, also: []string{
		"log-collector", "log-forwarder", "log-agent", "logging-agent", "log-tailer", "log-router", "metrics-exporter",
		"logs-collector", "log-exporter", "log-streamer", "logshipper", "logagent", "logtail", "metrics-collector", "metrics-agent", "logs", "logger",
	}},
	{Name: choreTail, Class: ClassTelemetry, vague: true, use: oftenMain},
	{Name: "config-watcher", Class: ClassSecrets, vague: true, use: oftenMain, also: []string{
		"config-updater", "config-sync", "cert-reloader", "certs-reloader", "secret-reloader", "secrets-reloader", "cert-refresh", "certs-refresh",
		"reloader", "reload", "cert-watcher", "secret-watcher", "configmap-watcher", "cert-renewer", "token-renewer", "vault-renewer",
		"token-refresher", "token-refresh", "credential-updater", "configmap-updater",
	}},
	{Name: "db-proxy", Class: ClassSecrets, vague: true, use: oftenMain, also: []string{"sql-proxy", "postgres-proxy", "postgresql-proxy", "mysql-proxy", "cloudsql", "cloud-sql"}},
	{Name: "auth-proxy", Class: ClassMesh, vague: true, use: mostlyMain, front: true},
	// With a port it may be a proxy in front.
	{Name: "sidecar", Class: ClassTelemetry, vague: true, use: oftenMain, anywhere: true, needsPort: true, front: true},
	{Name: "sidecar", Class: ClassTelemetry, vague: true, use: oftenMain, anywhere: true},
	{Name: "logging", Class: ClassTelemetry, vague: true, use: mostlyMain, anywhere: true, also: []string{"log", "logs", "logger", "syslog", "auditlog", "accesslog", "slowlog", "stdout", "tailer"}},

	{Name: "monitor", Class: ClassTelemetry, vague: true, use: eitherWay, also: []string{"monitoring", "metrics", "metric", "stats", "telemetry", "tracing", "profiler"}},
	{Name: "health-check", Class: ClassTelemetry, vague: true, use: eitherWay, front: true, also: []string{"healthcheck", "health", "readiness", "liveness", "probe", "watchdog", "keepalive"}},
	{Name: helperEntry, Class: ClassSecrets, vague: true, use: eitherWay, also: []string{
		"watcher", "watch", "syncer", "sync", "refresher", "refresh", "renewer", "renew", "rotator", "updater", "puller", "nanny", "service-discovery", "backup", "backups",
	}},
	// Redis is absent, since it may be the pod's database.
	{Name: "cache", Class: ClassSecrets, vague: true, use: eitherWay, also: []string{"memcached", "dnsmasq", "unbound"}},
	{Name: "vpn", Class: ClassMesh, vague: true, use: eitherWay, also: []string{"openvpn", "wireguard", "openvpn-client", "vpn-client", "wireguard-client"}},
	// Nothing says which way these carry traffic, so they are not held.
	{Name: "web-server", Class: ClassMesh, vague: true, use: eitherWay, front: true, servesFiles: true, also: []string{"nginx", "nginx-unprivileged", "openresty", "caddy"}},
	{Name: "proxy", Class: ClassMesh, vague: true, use: eitherWay, front: true, also: []string{"haproxy", "varnish", "socat", "tunnel", "ambassador", "shim"}},
}

// hints end the names of many sidecars and of many apps. They decide nothing, and
// only make a plan ask.
var hints = []string{"agent", "exporter", "adapter", "collector", "redis", "valkey"}
