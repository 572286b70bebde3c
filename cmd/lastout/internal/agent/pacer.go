package agent

import (
	"context"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"slices"
	"sync/atomic"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/lastout/lastout/internal/rollout"
)

// timing holds how long an agent waits.
type timing struct {
	tick time.Duration
	// firstAnswer is how long a change that restarts no kubelet waits to hear of the chart.
	firstAnswer time.Duration
	// settle is how long a node must be Ready after a restart, and recovery how long it may take to get there.
	settle, recovery time.Duration
	turn             time.Duration
}

// settle outlasts the 10 s between a kubelet's reports, and the default period of a probe.
var usualTiming = timing{tick: tick, firstAnswer: 10 * time.Second, settle: 15 * time.Second, recovery: 3 * time.Minute, turn: rollout.TurnTime}

// turnStore is the API server, where the turns are kept.
type turnStore interface {
	Turns(context.Context) ([]rollout.Turn, error)
	SaveTurn(ctx context.Context, t rollout.Turn, ownerUID string) error
	LeaseName(rollout.Turn) string
	NodeDown(ctx context.Context, name string) (bool, error)
}

// pacer gets this node its turn to restart the kubelet, and gives it back. Only the
// agent's goroutine uses it, but for probed.
type pacer struct {
	store              turnStore
	placement          *placement
	log                *slog.Logger
	timing             timing
	nodeName, revision string
	started            time.Time

	// probed is when the kubelet last probed this pod.
	probed atomic.Pointer[time.Time]

	// While the node waits, refusal says why, until it asks again at askAt.
	refusal error
	askAt   time.Time
	// firstSeen holds when each held turn was first read as it is now. Going by this
	// node's own clock makes the holder's irrelevant.
	firstSeen map[rollout.Turn]time.Time

	// While the node has a turn, changed is when its change ended, and failure how.
	holding bool
	changed time.Time
	failure error
	// overdue is set once the others have been told that the node has not recovered.
	overdue bool
}

var (
	errQueued     = pending{rollout.Waiting, rollout.Queued}
	errRestarting = pending{rollout.Restarting, "it is this node's turn, until its kubelet is back and the node is Ready"}
)

// begin returns nil if a change may be made now. [pacer.end] must follow the change.
func (p *pacer) begin(ctx context.Context, removes, restarts bool) error {
	now := time.Now()
	chart, node, _, known := p.placement.current()
	r := rollout.Request{Change: rollout.Change{Revision: p.revision, Removes: removes, Restarts: restarts}, NodeName: p.nodeName, Node: node, Chart: chart}
	nextAsk := now.Add(rand.N(rollout.LongestPause(chart.Nodes)))
	switch {
	case !known && (restarts || now.Sub(p.started) < p.timing.firstAnswer):
		return pending{rollout.Waiting, "waiting to hear from the API server"}
	case chart.Deleted && restarts:
		return pending{rollout.Waiting, "the chart is deleted"}
	case !known, chart.Limit == 0:
		return nil
	case p.refusal == nil && !p.holding && r.Queues(now):
		// All pods learn of a change together, so even the first question is put off.
		p.refusal, p.askAt = errQueued, nextAsk
	}
	if p.refusal != nil && now.Before(p.askAt) {
		return p.refusal
	}
	refusal := p.ask(ctx, r)
	if refusal != nil && !restarts {
		refusal = nil // it wanted the turn only to finish an earlier one
	}
	if refusal != nil && refusal != p.refusal { //nolint:errorlint // a pending is compared by value
		p.log.Info("the kubelet is not restarted yet", "reason", refusal)
	}
	p.refusal, p.askAt = refusal, nextAsk
	return refusal
}

func (p *pacer) ask(ctx context.Context, r rollout.Request) error {
	turns, err := p.read(ctx)
	if err != nil {
		return pending{rollout.Waiting, err.Error()}
	}
	switch answer := rollout.Decide(time.Now(), r, turns); answer.Verb {
	case rollout.Wait:
		return pending{rollout.Waiting, answer.Why}
	case rollout.Stop:
		return pending{rollout.Stopped, fmt.Sprintf("%s; mend that node or the chart, or delete the Lease %s to go on", answer.Why, p.store.LeaseName(answer.Turn))}
	case rollout.Take:
		switch err := p.store.SaveTurn(ctx, answer.Turn, r.Chart.UID); {
		case apierrors.IsConflict(err), apierrors.IsAlreadyExists(err):
			return errQueued
		case err != nil:
			return pending{rollout.Waiting, err.Error()}
		}
		p.log.Info("it is this node's turn", "change", r.Name())
		p.holding = true
	}
	return nil
}

// read returns the turns, with the abandoned ones marked.
func (p *pacer) read(ctx context.Context) ([]rollout.Turn, error) {
	turns, err := p.store.Turns(ctx)
	if err != nil {
		return nil, err
	}
	earlier := p.firstSeen
	p.firstSeen = map[rollout.Turn]time.Time{}
	for i, t := range turns {
		seen, ok := earlier[t]
		if !ok {
			seen = time.Now()
		}
		p.firstSeen[t] = seen
		if t.Holder != "" && time.Since(seen) >= p.timing.turn {
			turns[i].Abandoned = true
			if turns[i].HolderDown, err = p.store.NodeDown(ctx, t.Holder); err != nil {
				return nil, err
			}
		}
	}
	return turns, nil
}

// end notes the result of a change.
func (p *pacer) end(failure error) { p.changed, p.failure, p.overdue = time.Now(), failure, false }

// finish gives the turn back when that is due. It returns why the node still has it, if it has.
func (p *pacer) finish(ctx context.Context) error {
	if !p.holding {
		return nil
	}
	switch {
	case p.failure != nil:
		p.holding = !p.save(ctx, func(t rollout.Turn) rollout.Turn { return t.Failed(shorten(p.failure.Error())) })
		return nil // the agent reports the failure itself
	case p.recovered():
		if p.holding = !p.save(ctx, rollout.Turn.Succeeded); !p.holding {
			return nil
		}
	case time.Since(p.changed) > p.timing.recovery:
		// The node keeps the turn, so that the rollout goes on by itself if it recovers.
		late := fmt.Errorf("the node is not Ready, or its kubelet runs no probes, %s after the kubelet's restart", p.timing.recovery)
		p.overdue = p.overdue || p.save(ctx, func(t rollout.Turn) rollout.Turn {
			t.Failure = t.Failed(late.Error()).Failure
			return t
		})
		return late
	}
	return errRestarting
}

// recovered asks for a probe too, since a node whose kubelet is dead stays Ready for almost a minute.
func (p *pacer) recovered() bool {
	_, node, readySince, _ := p.placement.current()
	probed := p.probed.Load()
	return node.Ready && probed != nil && min(probed.Sub(p.changed), probed.Sub(readySince)) >= p.timing.settle
}

// save edits this node's turn, and reports false if that has to be tried again.
func (p *pacer) save(ctx context.Context, edit func(rollout.Turn) rollout.Turn) bool {
	chart, _, _, _ := p.placement.current()
	turns, err := p.store.Turns(ctx)
	// The turn is gone if its Lease was deleted or taken over, or the limit was lowered.
	if i := slices.IndexFunc(turns, func(t rollout.Turn) bool { return t.Holder == p.nodeName && t.Number < chart.Limit }); i >= 0 {
		err = p.store.SaveTurn(ctx, edit(turns[i]), chart.UID)
	}
	if err != nil {
		p.log.Warn("cannot report on this node's turn; trying again", "error", err)
	}
	return err == nil
}
