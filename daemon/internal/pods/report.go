package pods

import (
	"context"
	"time"

	"github.com/lastout/lastout/daemon/control"
	"github.com/lastout/lastout/daemon/kube"
	"github.com/lastout/lastout/internal/decide"
	"github.com/lastout/lastout/shutdown"
)

// progressed passes on a termination's news, and reports on one that has ended.
func (w *worker) progressed(e decide.Progress) {
	if !e.Over || e.Stop.Guess {
		w.TellNode(e)
		logEvents(w.Log, e.Stop, e.Fresh)
		return
	}
	// Stored at once, since a restarted daemon must know that these instances have had their time.
	toWall := w.Clock.ToWall()
	early := decide.ForReport(e.Stop, toWall)
	serial := w.History.Add(early)
	w.Metrics.Termination(early)
	w.TellNode(e)
	logEvents(w.Log, e.Stop, e.Fresh)

	spec, known := w.Cache.Spec(w.uid) // the pod may be gone by the time its codes are read
	w.Group.Go(func() {
		report := decide.NewReport(e.Stop, w.exitCodes(decide.Unread(e.Stop)))
		final := decide.ForReport(report.Stop, toWall)
		w.History.Replace(serial, final)
		if text := decide.Complaint(final); text != "" && known && e.Publish {
			w.PodEvent(spec, kube.Event{Warning: true, Reason: decide.BadTermination, Message: text, OnController: true})
		}
		w.TellNode(report)
		w.logReport(final)
	})
}

// exitCodes reads the codes of instances, by container name. It asks for one at a
// time, since at a power-off the runtime is at its busiest.
func (e *Executor) exitCodes(ids map[string]string) map[string]int32 {
	ctx, cancel := context.WithTimeout(e.Group, decide.ReportWait)
	defer cancel()
	codes := map[string]int32{}
	for name, id := range ids {
		if code, err := e.Runtime.ExitCode(ctx, id); err == nil {
			codes[name] = code
		}
	}
	return codes
}

// logReport writes a termination's one line.
func (e *Executor) logReport(t *shutdown.Termination) {
	sum := t.Summarize()
	outcomes, outOfOrder := map[shutdown.Outcome]int{}, 0
	for _, r := range sum.Results {
		outcomes[r.Outcome]++
		if r.OutOfOrder {
			outOfOrder++
		}
	}
	e.Reports.Info(control.ReportMessage, "node", e.NodeName(), "pod", t.Plan.Key(), "trigger", t.Trigger, "driver", t.Driver,
		"took", sum.End.Sub(t.Start).Round(time.Millisecond), "killed", outcomes[shutdown.OutcomeKilled],
		"outOfOrder", outOfOrder, "stillRunning", outcomes[shutdown.OutcomeUnseen], "report", control.NewTermination(t))
}
