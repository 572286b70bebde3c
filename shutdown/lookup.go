package shutdown

import (
	"path"
	"slices"
	"strings"
)

// evidence is what of a container fits an entry, in the words of a plan's reason.
type evidence string

const (
	byImage evidence = "image"
	byWords evidence = "name"
	byChore evidence = "command"
)

// match is a container's entry in the catalogue.
type match struct {
	Known
	// by is unset for a firm match.
	by evidence
	// spelling is the entry's name that fitted.
	spelling string
	// marker is the injector's mark found on the pod, or "". It vouches only for the exact name.
	marker string
	// firm is set for the exact name of an entry that is not in common.
	firm bool
	// configured is set if the operator's entry names the container.
	configured bool
}

// isProxy tells the sidecars that carry an app's traffic from those that may do
// their part once and exit.
func (m match) isProxy() bool {
	return m.Class == ClassMesh || m.Name == "pgbouncer" || strings.Contains(m.Name, "proxy")
}

// lookup finds a container in the catalogue. The operator's entries come first,
// so that they can replace ours.
func (p Policy) lookup(pod Pod, c Container) (match, bool) {
	m, ok := exactly(p.Catalogue, pod, c)
	m.configured = ok
	if !ok {
		m, ok = exactly(builtIn, pod, c)
		if (!ok || m.NeedsMarker && m.marker == "") && pod.HasSpec {
			m, ok = loosely(c)
		}
		m = p.overridden(m)
	}
	// These are facts about one program, which a part of a name does not vouch for.
	if !m.firm && (m.by != byImage || c.Scripted) {
		m.ExitsZero, m.DeferPreStop, m.Drain, m.drainFor = false, false, nil, nil
	}
	isApp := c.Gateway && m.Class == ClassMesh || pod.firstMarker(m.Unless) != ""
	return m, ok && !m.Off && !isApp && (!m.NeedsMarker || pod.firstMarker(m.Markers) != "")
}

func exactly(list []Known, pod Pod, c Container) (match, bool) {
	i := slices.IndexFunc(list, func(k Known) bool { return glob(k.Name, c.Name) })
	if i < 0 {
		return match{}, false
	}
	return match{Known: list[i], spelling: c.Name, marker: pod.firstMarker(list[i].Markers), firm: true}, true
}

// loosely goes by the image, then the command, then the words of the name, and takes
// a vague entry only if no program fits any of them. Those that fit apps as well come last.
func loosely(c Container) (match, bool) {
	name, image, chore := wordsOf(c.Name), wordsOf(path.Base(c.Image)), words(c.Chore)
	ownsWork := name.stem().isAppRole() && !name.endsIn("sidecar")
	if name.isTask() && name.endsIn("sidecar") {
		name = "sidecar"
	} else if name.isTask() {
		name = ""
	}
	if image.has("with") {
		image = "" // an app's image that has a sidecar's program too
	}
	clues := []clue{{byImage, image, image.stem(), c.Image}, {byChore, chore, chore, ""}, {byWords, name, name.stem(), ""}}
	for pass := range 3 {
		for _, clue := range clues {
			for _, list := range [][]Known{builtIn, common, purposes} {
				for i := range list {
					k := &list[i]
					if k.pass() != pass || k.NeedsMarker || k.needsPort && !c.HasPorts || k.vague && ownsWork {
						continue
					}
					if spelling := k.spelledAs(clue); spelling != "" {
						return match{Known: *k, by: clue.by, spelling: spelling}, true
					}
				}
			}
		}
	}
	return match{}, false
}

// pass is when an entry is tried: the less it says, the later.
func (k *Known) pass() int {
	switch {
	case k.use == eitherWay:
		return 2
	case k.vague:
		return 1
	}
	return 0
}

// clue is a container's name or its image, ready for comparing.
type clue struct {
	by         evidence
	full, stem words
	repository string
}

// spelledAs returns the entry's spelling that a clue ends in, or "".
func (k *Known) spelledAs(c clue) string {
	fits := func(spelling string) bool {
		if k.whole {
			return string(c.full) == spelling || string(c.stem) == spelling
		}
		if k.anywhere && c.by == byWords {
			return c.full.has(words(spelling))
		}
		return c.full.endsIn(spelling) || c.stem.endsIn(spelling)
	}
	inRepository := func(ending string) bool {
		rest, ok := strings.CutSuffix(c.repository, ending)
		return ok && (rest == "" || rest[len(rest)-1] == '/')
	}
	if i := slices.IndexFunc(k.also, fits); i >= 0 {
		return k.also[i]
	}
	if fits(k.Name) || slices.ContainsFunc(k.images, inRepository) {
		return strings.TrimSuffix(k.Name, "*")
	}
	return ""
}

// overridden puts the operator's entry in the place of the built-in one of its name.
// What it takes to believe the match stays as it was. A vague entry covers many
// programs, so the operator's word on one of them does not replace it.
func (p Policy) overridden(m match) match {
	i := slices.IndexFunc(p.Catalogue, func(k Known) bool {
		return k.Name == m.Name && !m.vague || k.Off && glob(k.Name, m.Name)
	})
	if i >= 0 {
		use := m.use
		m.Known = p.Catalogue[i]
		m.use = use
	}
	return m
}
