package shutdown

import (
	"slices"
	"strings"
)

// words is a name in lower case with one hyphen between its words, so that
// "redis_exporter" and "redis-exporter" compare equal.
type words string

func wordsOf(name string) words {
	fields := strings.FieldsFunc(strings.ToLower(name), func(r rune) bool { return r == '-' || r == '_' || r == '.' })
	return words(strings.Join(fields, "-"))
}

// fillers end a name without changing what it names. Digits after them are ignored.
var fillers = []string{
	"", "v", "sidecar", "container", "amd", "arm", "rhel", "ubi", "alpine", "distroless", "fips", "oss", "contrib", "k8s", "kubernetes", "daemonset",
}

// stem drops fillers from the end, and keeps at least one word.
func (w words) stem() words {
	for {
		i := strings.LastIndexByte(string(w), '-')
		if i < 0 || !slices.Contains(fillers, strings.TrimRight(string(w[i+1:]), "0123456789")) {
			return w
		}
		w = w[:i]
	}
}

// endsIn reports whether the last words are these. Only an ending says what a thing
// is: "shop-filebeat" is a Filebeat, and "filebeat-operator" is not.
func (w words) endsIn(ending string) bool {
	rest, ok := strings.CutSuffix(string(w), ending)
	return ok && (rest == "" || rest[len(rest)-1] == '-')
}

// has reports whether these words occur in a row.
func (w words) has(run words) bool {
	return run != "" && strings.Contains("-"+string(w)+"-", "-"+string(run)+"-")
}

func (w words) hasAny(runs ...words) bool { return slices.ContainsFunc(runs, w.has) }

// saysApp reports whether a container's name calls it the app.
func (w words) saysApp() bool {
	stem := w.stem()
	return stem.endsIn("app") || stem.endsIn("main") || stem == "application"
}

// appRoles end the names of containers that do a product's own work, whatever comes before.
var appRoles = []string{
	"app", "application", "main", "api", "server", "service", "backend", "frontend", "web", "website", "site", "ui", "dashboard", "portal", "docs", "static",
	"controller", "operator", "webhook", "injector", "worker", "consumer", "producer", "generator", "writer", "processor", "scheduler",
}

func (w words) isAppRole() bool { return slices.ContainsFunc(appRoles, w.endsIn) }

// isTask reports whether a name says what is done to a program, as "wait-for-pgbouncer" does.
func (w words) isTask() bool {
	return w.hasAny("to", "for", "from", "with", "wait", "test", "check", "init", "install", "setup", "configure", "build", "stop", "kill")
}
