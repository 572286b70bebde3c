//go:build e2e

package e2e

import (
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/lastout/lastout/test/e2e/internal/judge"
)

// features are a Job, an ordered start and an upgrade. They begin with a batch's deletions, and so meet its kills.
type features struct{ job, ordered, upgraded *pod }

type featureCounts struct{ each, jobsUnfinished, startsUnordered, upgradesUnfinished, appsTouched int }

func (c featureCounts) String() string {
	return fmt.Sprintf("of %d each, Jobs that did not complete: %d\napps started before their sidecar was ready: %d\n"+
		"upgrades that did not end with one new instance: %d\napps touched by an upgrade: %d",
		c.each, c.jobsUnfinished, c.startsUnordered, c.upgradesUnfinished, c.appsTouched)
}

func (s *soak) newFeatures(batch int) features {
	upgraded := s.upgradable(fmt.Sprint("upgraded", batch), "")
	if batch%2 == 1 {
		upgraded.annotate("lastout/overlap", "proxy")
	}
	return features{s.mesh(fmt.Sprint("job", batch), "life=2"), s.orderedPod(fmt.Sprint("ordered", batch), "", "3s"), upgraded}
}

func (s *soak) beginFeatures(f features) {
	s.job(f.job, corev1.RestartPolicyOnFailure, 6) // a killed runtime can fail a start, on a stock node too
	s.bare(f.ordered)
	s.setImage(f.upgraded.Name, "proxy", otherImage)
}

// tallyFeatures waits for the three to end, counts what went wrong, and removes them.
func (s *soak) tallyFeatures(f features, victims []string) {
	job, ordered, upgraded := f.job.Name, f.ordered.Name, f.upgraded.Name
	count := func(faults *int, ok bool, fault string) {
		if ok {
			return
		}
		if *faults++; !s.stock {
			s.Errorf("with %v killed: %s\n%s", victims, fault, s.kubectl("get", "pods", "-o", "wide"))
		}
	}
	s.features.each++

	s.await("start", ordered+"/app")
	s.await("ready", ordered+"/proxy")
	count(&s.features.startsUnordered, s.at(ordered+"/app", "start") >= s.at(ordered+"/proxy", "ready"), ordered+" started out of order")

	replaced := func() bool {
		return s.count(upgraded+"/proxy#1", "exit") == 1 && s.sh("pgrep -cf '^/probe "+s.ns+"/"+upgraded+"/proxy' || true") == "1"
	}
	s.allow(patience, replaced)
	count(&s.features.upgradesUnfinished, replaced(), upgraded+" does not run its new sidecar alone")
	count(&s.features.appsTouched, len(s.record().Of(upgraded+"/app", "start", "term")) == 1, "the app of "+upgraded+" was touched")

	s.await("exit", job+"/app")
	complete, limit := func() bool { return s.jobResult(job) == judge.Complete }, patience
	if s.stock {
		limit = 5 * time.Second // nothing there will stop the proxy
	}
	s.allow(limit, complete)
	count(&s.features.jobsUnfinished, complete(), job+" did not complete")

	s.deleteAll()
}
