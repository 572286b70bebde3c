//go:build e2e

package e2e

import (
	"slices"
	"testing"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
)

func TestJobs(t *testing.T) {
	t.Run("gate off", func(t *testing.T) {
		long(t)
		jobs(setup(t, gateOff))
	})
	t.Run("gate on", func(t *testing.T) { jobs(setup(t, gateOn)) })
}

func jobs(e env) {
	const never, onFailure = corev1.RestartPolicyNever, corev1.RestartPolicyOnFailure
	gate := shared.gate
	// Retries are allowed, so that a pod which lastout made fail would run its app again.
	pods := []*pod{
		e.job(e.pod("vault").with("app", "").vault("code=143"), never, 3),
		e.job(e.pod("named").with("app", "").with("helper", "", execHook("")).annotate("lastout/sidecars", "helper"), never, 3),
		e.job(e.mesh("failing", "code=1"), never, 0),
		e.job(e.mesh("retry", "1:code=1 2:life=2"), onFailure, 3),
	}
	if gate {
		pods = append(pods, e.job(e.pod("apps").with("app", "").with("unknown", "code=143").annotate("lastout/apps", "app"), never, 3))
	}
	e.waitRunning(pods...)
	// Alone, because an emulated containerd takes seconds to report each exit, one after another.
	e.cue("quit", "vault/app")
	if gate {
		e.run("a vault-agent that exits 143 lets the Job complete within seconds", func(e env) {
			e.wantComplete("vault", "vault-agent")
			e.wantAtMost("app's exit to signal", e.at("vault/vault-agent", "term")-e.at("vault/app", "exit"), 10+slack)
		})
	}
	for _, p := range pods[1:] {
		e.cue("quit", p.Name+"/app")
	}
	if gate {
		e.job(e.mesh("early", "life=0").grace(10), never, 3)
	}

	e.run("a named sidecar is stopped after its hook", func(e env) {
		e.wantComplete("named", "helper")
		e.wantHookFirst("named/helper")
	})
	if gate {
		e.run("lastout/apps covers sidecars with unknown names", func(e env) { e.wantComplete("apps", "unknown") })
		e.run("an app that exits before its sidecar starts", func(e env) {
			e.waitJob("early", batchv1.JobComplete)
			e.wantCount(1, "start", "early/app")
		})
	}
	e.run("a Job whose app fails is Failed", func(e env) {
		e.wantStoppedAfterApp("failing/app", "failing/istio-proxy")
		e.waitJob("failing", batchv1.JobFailed)
	})
	e.run("under OnFailure the sidecar stays up across retries", func(e env) {
		e.wantStoppedAfterApp("retry/app#2", "retry/istio-proxy")
		e.waitJob("retry", batchv1.JobComplete)
		e.wantCount(2, "start", "retry/app")
		e.wantCount(1, "start", "retry/istio-proxy")
	})
	if !gate {
		// By now the other Jobs have shown that lastout had time to act.
		e.run("a sidecar that would fail the pod is left running", func(e env) {
			e.wantUntouched("vault/vault-agent")
			e.wantCount(1, "start", "vault/app")
			if got := len(e.pods("vault")); got != 1 {
				e.Errorf("the Job has %d pods, want 1", got)
			}
		})
	}
}

// wantStoppedAfterApp checks that the sidecar is signalled, once, when the app has exited.
func (e env) wantStoppedAfterApp(app, sidecar string) {
	e.Helper()
	e.await("exit", app)
	e.await("term", sidecar)
	e.wantCount(1, "term", sidecar)
	e.wantAtLeast("app's exit to signal", e.at(sidecar, "term")-e.at(app, "exit"), 0)
}

// wantComplete checks that the Job completes with its app run exactly once.
func (e env) wantComplete(job, sidecar string) {
	e.Helper()
	e.wantStoppedAfterApp(job+"/app", job+"/"+sidecar)
	e.waitJob(job, batchv1.JobComplete)
	e.wantCount(1, "start", job+"/app", job+"/"+sidecar)
}

func (e env) waitJob(name string, condition batchv1.JobConditionType) {
	e.Helper()
	e.within(time.Minute, "Job "+name+" to be "+string(condition), func() error { return unless(e.jobIs(name, condition), "it is not") })
}

func (e env) jobIs(name string, condition batchv1.JobConditionType) bool {
	e.Helper()
	var job batchv1.Job
	e.must(e.get("jobs/"+name, &job))
	return slices.ContainsFunc(job.Status.Conditions, func(c batchv1.JobCondition) bool {
		return c.Type == condition && c.Status == corev1.ConditionTrue
	})
}
