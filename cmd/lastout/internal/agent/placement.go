package agent

import (
	"strings"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/labels"

	"github.com/lastout/lastout/internal/rollout"
)

// placement is what the chart wants of this node, as far as the API server has said.
type placement struct {
	gate bool
	// gateLabel is "", KEY or KEY=VALUE.
	gateLabel string

	mu                    sync.Mutex // guards the rest
	chart                 rollout.Chart
	node                  rollout.Node
	chartKnown, nodeKnown bool
	// readySince is when the node was last seen to become Ready.
	readySince time.Time
}

func (p *placement) setNode(node rollout.Node) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if node.Ready && !p.node.Ready {
		p.readySince = time.Now()
	}
	p.node, p.nodeKnown = node, true
}

func (p *placement) setChart(chart rollout.Chart) {
	p.mu.Lock()
	defer p.mu.Unlock()
	// An uninstall must not be called off by its own last step.
	chart.Uninstalling = chart.Uninstalling || chart.Deleted && p.chart.Uninstalling
	p.chart, p.chartKnown = chart, true
}

func (p *placement) current() (_ rollout.Chart, _ rollout.Node, readySince time.Time, known bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.chart, p.node, p.readySince, p.chartKnown && p.nodeKnown
}

// wantsGate reports whether this node is to be in gate mode. Until its labels are
// known, it stays as it is.
func (p *placement) wantsGate(installed bool) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	switch {
	case !p.gate || p.gateLabel == "":
		return p.gate
	case !p.nodeKnown:
		return installed
	}
	key, want, exact := strings.Cut(p.gateLabel, "=")
	value, has := p.node.Labels[key]
	return has && (!exact || value == want)
}

// dismissed reports whether it is certain that no pod will follow this one.
func (p *placement) dismissed() bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.chart.Deleted || p.nodeKnown && !labels.SelectorFromValidatedSet(p.chart.Selector).Matches(labels.Set(p.node.Labels))
}
