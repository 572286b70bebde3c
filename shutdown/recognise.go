package shutdown

import (
	"path"
	"slices"
)

// nameLabels say what a pod runs.
var nameLabels = []string{"app.kubernetes.io/name", "app.kubernetes.io/component", "app", "k8s-app", "name", "component"}

// workerMemory is the request from which a shipper may be doing the pod's own work.
const workerMemory = 256 << 20

// titles are the names that a pod goes by: its workload's, and those in its labels.
type titles []words

func titlesOf(pod Pod) titles {
	all := titles{wordsOf(workload(pod))}
	if all[0] == "" {
		all[0] = wordsOf(pod.Name)
	}
	for _, key := range nameLabels {
		if value := pod.Labels[key]; value != "" {
			all = append(all, wordsOf(value))
		}
	}
	return all
}

func (t titles) mention(runs ...words) bool {
	return slices.ContainsFunc(t, func(title words) bool { return title.hasAny(runs...) })
}

// name reports whether the pod is named after a container or its image.
func (t titles) name(c Container) bool {
	return t.mention(wordsOf(c.Name).stem(), wordsOf(path.Base(c.Image)).stem())
}

// standsOut reports whether the pod points at a container as its app.
func (t titles) standsOut(pod Pod, c Container) bool {
	return pod.Annotations[defaultContainer] == c.Name || t.name(c) || wordsOf(c.Name).saysApp()
}

// weighing is what a pod says for and against taking its look-alikes for sidecars.
type weighing struct {
	pod     Pod
	titles  titles
	matches map[string]match
	// plain are the containers that are apps without a doubt.
	plain []Container
	// hasLead is set if one of them stands out as the app.
	hasLead bool
}

// recognise is the last rule: the catalogue, for containers that nothing in the
// pod marks. An app that is taken for a sidecar can lose its work, so in doubt a
// container stays an app, and its part says why.
func (c *casting) recognise() {
	if len(c.regular) < 2 && c.pod.HasSpec {
		return
	}
	w := weighing{pod: c.pod, titles: titlesOf(c.pod), matches: map[string]match{}}
	first := c.firstApp()
	for _, container := range c.regular {
		have, decided := c.parts[container.Name]
		m, ok := c.policy.lookup(c.pod, container)
		if ok && !decided && m.marker == "" && !w.isApp(container, m, container.Name == first) {
			w.matches[container.Name] = m
		} else if have.rank == 0 {
			w.plain = append(w.plain, container)
			w.hasLead = w.hasLead || w.titles.standsOut(c.pod, container)
		}
	}
	// With no lead these will stay apps, so the other look-alikes are weighed against them too.
	for _, container := range c.regular {
		if w.matches[container.Name].use == eitherWay && !w.hasLead && !w.standsInFront(w.matches[container.Name]) {
			w.plain = append(w.plain, container)
		}
	}
	doubts := map[string]string{}
	// Programs that are often an app go second, so that one which is left alone
	// with its helpers is the app.
	for _, second := range []bool{false, true} {
		first = c.firstApp()
		c.apply(func(container Container) (part, bool) {
			m, ok := w.matches[container.Name]
			if !ok || m.use >= oftenMain != second {
				return part{}, false
			}
			doubts[container.Name] = w.doubt(container, m, first)
			return part{rank: m.rank(), reason: m.reason(), inferred: true}, doubts[container.Name] == ""
		})
	}
	c.noteDoubts(w, doubts)
}

// firstApp returns the first container that is not a sidecar so far, since
// injectors put theirs in front.
func (c *casting) firstApp() string {
	for _, container := range c.regular {
		if c.parts[container.Name].rank == 0 {
			return container.Name
		}
	}
	return ""
}

// noteDoubts records the apps that a plan should ask about.
func (c *casting) noteDoubts(w weighing, doubts map[string]string) {
	first := c.firstApp()
	for _, container := range w.plain {
		name := wordsOf(container.Name).stem()
		m, _ := c.policy.lookup(c.pod, container)
		// An entry that is there and does not apply has settled the question.
		if m.Name == "" && container.Name != first && !w.titles.standsOut(c.pod, container) && slices.ContainsFunc(hints, name.endsIn) {
			doubts[container.Name] = "only its name suggests it"
		}
	}
	// Nobody needs asking about a first container called "nginx" or "proxy".
	if w.matches[first].use == eitherWay {
		delete(doubts, first)
	}
	apps := slices.DeleteFunc(slices.Clone(c.regular), func(container Container) bool { return c.parts[container.Name].rank > 0 })
	for _, app := range apps {
		if _, decided := c.parts[app.Name]; !decided && len(apps) > 1 && doubts[app.Name] != "" && c.pod.HasSpec {
			c.parts[app.Name] = part{doubt: doubts[app.Name]}
		}
	}
}

// isApp reports whether the pod says outright that a look-alike is its app.
func (w weighing) isApp(c Container, m match, first bool) bool {
	// The runtime does not say which container is first.
	first = first && w.pod.HasSpec
	if m.by == byWords && slices.Contains(w.titles, wordsOf(c.Name)) {
		return true // only its name fits the entry, and that is the pod's own
	}
	return w.pod.Annotations[defaultContainer] == c.Name || (first || m.vague && m.use >= mostlyMain) && w.namedAfter(c, m)
}

// namedAfter reports whether the pod is named after a look-alike or its program.
// The operator's entries are believed whatever a pod is called.
func (w weighing) namedAfter(c Container, m match) bool {
	return !m.configured && (w.titles.name(c) || m.Name != "sidecar" && w.titles.mention(words(m.spelling)))
}

// doubt returns what speaks against taking a look-alike for a sidecar, or "".
func (w weighing) doubt(c Container, m match, firstApp string) string {
	job, often, first := w.pod.RunsToCompletion(), m.use >= oftenMain, c.Name == firstApp
	switch {
	// A log agent beside an unknown helper is the app of its DaemonSet, and agents side by side are equals.
	case w.pod.OwnerKind() == "DaemonSet" && m.use != onlyBeside && (!w.hasLead || m.firm || !w.pod.HasSpec || m.watchesNodes()):
		return "a DaemonSet often runs it as its app"
	case w.namedAfter(c, m) && (often && job || !w.hasLead && (often || !m.firm) || first && w.pod.HasSpec):
		return "the pod is named after it"
	case !w.pod.HasSpec && often && !m.namesBlind:
		return "the pod's spec is unknown"
	case !w.pod.HasSpec:
		return ""
	case !m.firm && inWorkflow(w.pod):
		return "it may be a step of the workflow"
	case job && !m.firm && (m.vague || c.Scripted || first && !w.hasLead && !m.isProxy()):
		return "it may have work of its own to finish"
	case often && (job || !w.hasLead) && w.dwarfsTheRest(c):
		return "it requests the most memory by far"
	case m.use >= mostlyMain && m.front && w.titles.mention("ingress", "gateway", "contour", "proxy", "router", "edge"):
		return "the pod may be a gateway"
	case (m.use == eitherWay || often && m.by == byImage) && w.sharesAnAppsImage(c):
		return "it has an app's image, and may do part of its work"
	case m.use == eitherWay:
		return w.doubtEitherWay(c, m)
	case w.hasLead || !often:
		return ""
	case first && w.exportsAnother(m):
		return ""
	case first:
		return "it comes first, and no other container stands out as the app"
	case m.Name == w.matches[firstApp].Name && !w.exportsAnother(m):
		return "it is of a kind with the first container, which is an app"
	case m.use == mostlyMain:
		return "no other container stands out as the app"
	case c.HasPorts && !m.vague && !slices.ContainsFunc(w.plain, func(o Container) bool { return o.HasPorts || !o.Scripted }):
		return "it has the only port, and the others are scripts"
	}
	return ""
}

// doubtEitherWay is the rest of doubt for the entries that fit apps as well as sidecars.
func (w weighing) doubtEitherWay(c Container, m match) string {
	switch {
	case !w.hasLead && !w.standsInFront(m):
		return "no other container stands out as the app"
	case w.dwarfsTheRest(c):
		return "it requests the most memory by far"
	case m.Name == helperEntry && c.HasPorts:
		return "it has a port, and may be a service of its own"
	case m.servesFiles && !slices.ContainsFunc(w.plain, takesRequests):
		return "no app seems to take requests, so it may be the pod's server"
	}
	return ""
}

// standsInFront reports whether a proxy has one app to stand in front of, which has
// a port. That is enough without a lead: such a proxy is not held, so a mistake costs little.
func (w weighing) standsInFront(m match) bool {
	return m.front && m.isProxy() && len(w.plain) == 1 && w.plain[0].HasPorts
}

// exportsAnother reports whether a known exporter has a server beside it, in a pod
// that is not there for its metrics.
func (w weighing) exportsAnother(m match) bool {
	return m.Name == exporterEntry && !w.titles.mention("exporter", "metrics", "monitoring") &&
		slices.ContainsFunc(w.plain, func(o Container) bool { return o.HasPorts })
}

// sharesAnAppsImage reports whether a container that is certainly an app has the same image.
func (w weighing) sharesAnAppsImage(c Container) bool {
	return c.Image != "" && slices.ContainsFunc(w.plain, func(o Container) bool { return o.Image == c.Image && o.Name != c.Name })
}

// takesRequests reports whether a container is named as one that a web server passes requests
// on to. A port does not show that: the web server may serve files on another.
func takesRequests(c Container) bool {
	name := wordsOf(c.Name)
	servers := []words{"api", "backend", "php", "fpm", "uwsgi", "gunicorn", "django", "rails", "laravel"}
	return name.hasAny(servers...) || wordsOf(path.Base(c.Image)).hasAny(servers...) || c.HasPorts && name.saysApp()
}

// watchesNodes reports whether a look-alike in a DaemonSet may be there for the node,
// and not for the container beside it.
func (m match) watchesNodes() bool {
	return m.use >= mostlyMain || m.use == oftenMain && m.Class == ClassTelemetry && !slices.Contains([]string{exporterEntry, "exporter", "sidecar", choreTail}, m.Name)
}

// dwarfsTheRest reports whether a container requests a worker's memory, and at
// least twice that of each plain one. One with no request may be of any size.
func (w weighing) dwarfsTheRest(c Container) bool {
	return c.MemoryRequest >= workerMemory && !slices.ContainsFunc(w.plain, func(o Container) bool {
		return o.MemoryRequest == 0 || o.MemoryRequest > c.MemoryRequest/2
	})
}

func (m match) reason() string {
	if m.firm {
		return "known " + string(m.Class) + " sidecar, by name"
	}
	return "known sidecar (" + m.Name + "), by " + string(m.by)
}
