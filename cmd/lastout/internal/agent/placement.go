package agent

import (
	"strings"
	"sync"

	"k8s.io/apimachinery/pkg/labels"
)

// placement is what the chart wants of this node, as far as the API server has said.
type placement struct {
	gate bool
	// gateLabel is "", KEY or KEY=VALUE.
	gateLabel string

	mu          sync.Mutex // guards the rest
	labels      map[string]string
	labelsKnown bool
	selector    map[string]string
	deleted     bool
}

func (p *placement) setLabels(current map[string]string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.labels, p.labelsKnown = current, true
}

func (p *placement) setDaemonSet(exists bool, selector map[string]string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.deleted, p.selector = !exists, selector
}

// wantsGate reports whether this node is to be in gate mode. Until its labels are
// known, it stays as it is.
func (p *placement) wantsGate(installed bool) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	switch {
	case !p.gate || p.gateLabel == "":
		return p.gate
	case !p.labelsKnown:
		return installed
	}
	key, want, exact := strings.Cut(p.gateLabel, "=")
	value, has := p.labels[key]
	return has && (!exact || value == want)
}

// dismissed reports whether it is certain that no pod will follow this one.
func (p *placement) dismissed() bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.deleted || p.labelsKnown && !labels.SelectorFromValidatedSet(p.selector).Matches(labels.Set(p.labels))
}
