package shutdown

import (
	"slices"
)

// Other tools' annotations that say which containers are sidecars.
const (
	riskifiedSidecars = "riskified.com/sidecars"
	riskifiedApps     = "riskified.com/main_sidecars" // despite its name
	defaultContainer  = "kubectl.kubernetes.io/default-container"
)

var foreignLists = []string{riskifiedSidecars, riskifiedApps}

// Ranks order the sidecars of a pod before they are numbered as tiers. The
// groups of lastout/sidecars count up from 1.
const (
	rankUnlisted  = 1 << 20
	rankCatalogue = 2 << 20
	rankNative    = 3 << 20
)

// casting gives each regular container of one pod its role. Rules are tried from
// the most explicit to the least, and the first to speak of a container wins.
type casting struct {
	*reader
	policy  Policy
	regular []Container
	parts   map[string]part
}

// part is a container's role: an app if rank is 0.
type part struct {
	rank   int
	reason string
	// inferred is set if no annotation or marker spoke of the container.
	inferred bool
	// doubt says why a container that looks like a sidecar is left an app.
	doubt string
}

func (p Policy) cast(r *reader) map[string]part {
	c := casting{reader: r, policy: p, parts: map[string]part{}}
	for _, container := range r.pod.Containers {
		if container.Kind == Regular {
			c.regular = append(c.regular, container)
		}
	}
	c.pinned()
	appsNamed := c.namedApps(annotationApps)
	c.namedSidecars(annotationSidecars)
	if appsNamed {
		c.everyOther("not named in " + annotationApps)
		return c.parts
	}
	if c.namedApps(riskifiedApps) {
		c.everyOther("not named in " + riskifiedApps)
		return c.parts
	}
	listed := r.names(riskifiedSidecars)
	c.apply(func(container Container) (part, bool) {
		return c.unlisted(container, "named in "+riskifiedSidecars), slices.Contains(listed, container.Name)
	})
	c.apply(func(container Container) (part, bool) {
		return c.unlisted(container, "marked as a sidecar for OpenKruise"), container.KruiseSidecar
	})
	c.apply(c.byMarker)
	c.recognise()
	return c.parts
}

// pinned keeps Knative's queue-proxy among the apps. The app's preStop hook
// waits for it to drain, which it starts on SIGTERM, so holding it stalls both.
func (c *casting) pinned() {
	if _, ok := c.pod.Container("queue-proxy"); ok && hasPair(c.pod.Labels, "serving.knative.dev/revision") {
		c.parts["queue-proxy"] = part{reason: "Knative's queue-proxy, which the app's hook waits for"}
	}
}

// apply makes sidecars of the undecided containers that rule picks, unless that
// would leave no app. It reports whether the rule applied.
func (c *casting) apply(rule func(Container) (part, bool)) bool {
	picked := map[string]part{}
	apps := 0
	for _, container := range c.regular {
		if have, decided := c.parts[container.Name]; decided {
			if have.rank == 0 {
				apps++
			}
		} else if p, ok := rule(container); ok {
			picked[container.Name] = p
		} else {
			apps++
		}
	}
	if apps == 0 {
		return len(picked) == 0
	}
	for name, p := range picked {
		c.parts[name] = p
	}
	return true
}

// namedApps applies a list of apps whole or not at all: with one name misspelt,
// a real app would be taken for a sidecar.
func (c *casting) namedApps(key string) bool {
	groups, sound := c.groups(key)
	names := slices.Concat(groups...)
	for _, name := range names {
		if container, _ := c.pod.Container(name); container.Kind == Native {
			c.warn(key, "ignored: "+quote(name)+" is a native sidecar, which cannot be an app")
			return false
		}
	}
	if !sound {
		return false
	}
	for _, name := range names {
		if _, decided := c.parts[name]; !decided {
			c.parts[name] = part{reason: "named in " + key}
		}
	}
	return len(names) > 0
}

func (c *casting) namedSidecars(key string) {
	groups, _ := c.groups(key)
	ranks := map[string]int{}
	for i, group := range groups {
		for _, name := range group {
			if have, decided := c.parts[name]; decided {
				c.warn(key, quote(name)+" stays an app: it is "+have.reason)
			}
			ranks[name] = i + 1
		}
	}
	applied := c.apply(func(container Container) (part, bool) {
		rank, ok := ranks[container.Name]
		return part{rank: rank, reason: "named in " + key}, ok
	})
	if !applied && c.pod.HasSpec {
		c.warn(key, "ignored: it would leave the pod with no app")
	}
}

func (c *casting) everyOther(reason string) {
	c.apply(func(container Container) (part, bool) { return c.unlisted(container, reason), true })
}

// unlisted places a sidecar that nobody gave a place: by its class if it has one.
func (c *casting) unlisted(container Container, reason string) part {
	if m, ok := c.policy.lookup(c.pod, container); ok && m.use != eitherWay {
		return part{rank: m.rank(), reason: reason}
	}
	return part{rank: rankUnlisted, reason: reason}
}

func (c *casting) byMarker(container Container) (part, bool) {
	m, ok := c.policy.lookup(c.pod, container)
	return part{rank: m.rank(), reason: "known " + string(m.Class) + " sidecar, by name and " + m.marker}, ok && m.marker != ""
}

func (m match) rank() int {
	class := m.Class
	if m.outlastsAll {
		class = ClassMesh // a tier that waited for it would wait out the grace
	}
	return rankCatalogue + max(0, slices.Index(Classes(), class))
}
