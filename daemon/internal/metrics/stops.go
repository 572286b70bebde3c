package metrics

import (
	"strconv"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/lastout/lastout/shutdown"
)

var (
	timeBuckets  = []float64{.01, .05, .1, .25, .5, 1, 2.5, 5, 10, 20, 30, 60, 120, 300, 600}
	ratioBuckets = []float64{.1, .25, .5, .7, .8, .9, 1, 1.1}
)

// stops holds every metric with a namespace, and keeps their series bounded.
type stops struct {
	containers, pods, budget, hooks, gap                   *prometheus.HistogramVec
	kills, violations, overReserve, hookFailures, restarts *prometheus.CounterVec
	jobs, rebuilds                                         *prometheus.CounterVec
	all                                                    []*prometheus.MetricVec

	// mu guards the slots, and is held while a scope's series are written.
	mu                    sync.Mutex
	namespaces, workloads slots
}

func newStops() *stops {
	s := &stops{}
	times := func(name, help string, buckets []float64, labels ...string) *prometheus.HistogramVec {
		vec := prometheus.NewHistogramVec(histogram(name, help, buckets), labels)
		s.all = append(s.all, vec.MetricVec)
		return vec
	}
	counts := func(name, help string, labels ...string) *prometheus.CounterVec {
		vec := prometheus.NewCounterVec(prometheus.CounterOpts{Name: prefix + name, Help: help}, labels)
		s.all = append(s.all, vec.MetricVec)
		return vec
	}
	const ns, workload, enforced = "namespace", "workload", "enforced"
	s.containers = times("container_stop_duration_seconds", "Time from a container's stop signal to its exit.", timeBuckets, ns, workload, enforced, "role", "trigger", "outcome")
	s.pods = times("pod_stop_duration_seconds", "Time from the start of a pod's termination to its last exit.", timeBuckets, ns, workload, enforced, "trigger")
	s.budget = times("pod_budget_used_ratio", "Share of its grace that a pod took to stop.", ratioBuckets, ns, workload, enforced)
	s.hooks = times("prestop_duration_seconds", "Time that a preStop hook ran.", timeBuckets, ns, workload, "role")
	s.gap = times("sidecar_signal_gap_seconds", "Time from the last app's exit to the first sidecar's signal.", timeBuckets, ns, workload)
	s.kills = counts("deadline_kills_total", "Containers killed because their time ran out.", ns, workload, enforced, "role")
	s.violations = counts("order_violations_total", "Sidecars seen to be stopped while an app still had time.", ns, workload, enforced)
	s.overReserve = counts("apps_over_reserve_total", "Apps, only observed, that the sidecars' reserve would have cut short.", ns, workload)
	s.hookFailures = counts("prestop_failures_total", "preStop hooks that failed.", ns, workload)
	s.restarts = counts("sidecar_restarts_total", "Sidecars started again while their apps drained.", ns, workload)
	s.jobs = counts("jobs_finished_total", "Job pods whose sidecars were stopped once their apps had finished.", ns)
	s.rebuilds = counts("pod_rebuilds_total", "Pods restarted because an essential container died.", ns)

	s.namespaces = slots{limit: maxNamespaces, used: map[scope]time.Time{}, drop: func(idle scope) {
		s.drop(prometheus.Labels{ns: idle.namespace})
	}}
	s.workloads = slots{used: map[scope]time.Time{}, drop: func(idle scope) {
		s.drop(prometheus.Labels{ns: idle.namespace, workload: idle.workload})
	}}

	// One empty series each, so that queries have an answer before any pod has stopped.
	trigger, app := string(shutdown.TriggerDelete), string(shutdown.App)
	s.containers.WithLabelValues(overflow, "", "true", app, trigger, string(shutdown.OutcomeExited))
	s.pods.WithLabelValues(overflow, "", "true", trigger)
	s.budget.WithLabelValues(overflow, "", "true")
	s.hooks.WithLabelValues(overflow, "", app)
	s.gap.WithLabelValues(overflow, "")
	s.zero(overflow)
	return s
}

func (s *stops) drop(labels prometheus.Labels) {
	for _, vec := range s.all {
		vec.DeletePartialMatch(labels)
	}
}

// zero makes a namespace's counters exist, so that their first count shows as an increase.
func (s *stops) zero(namespace string) {
	for _, enforced := range []string{"true", "false"} {
		for _, role := range roles {
			s.kills.WithLabelValues(namespace, "", enforced, string(role))
		}
		s.violations.WithLabelValues(namespace, "", enforced)
	}
	for _, vec := range []*prometheus.CounterVec{s.overReserve, s.hookFailures, s.restarts} {
		vec.WithLabelValues(namespace, "")
	}
	s.jobs.WithLabelValues(namespace)
	s.rebuilds.WithLabelValues(namespace)
}

// limitWorkloads sets how many workloads have a label value; 0 turns the label off.
func (s *stops) limitWorkloads(limit int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.workloads.limit = limit; len(s.workloads.used) > limit {
		for held := range s.workloads.used {
			s.workloads.drop(held)
		}
		clear(s.workloads.used)
		s.drop(prometheus.Labels{"workload": overflow})
	}
}

// scope returns the label values that a pod is counted under. s.mu is held.
func (s *stops) scope(namespace, workload string, now time.Time) (string, string) {
	namespace, workload = label(namespace), label(workload)
	switch {
	case !s.namespaces.take(scope{namespace: namespace}, now):
		return overflow, ""
	case workload == "" || s.workloads.limit == 0:
		return namespace, ""
	case !s.workloads.take(scope{namespace, workload}, now):
		return namespace, overflow
	}
	return namespace, workload
}

func (s *stops) count(vec *prometheus.CounterVec, namespace string, now time.Time) {
	s.mu.Lock()
	defer s.mu.Unlock()
	namespace, _ = s.scope(namespace, "", now)
	vec.WithLabelValues(namespace).Inc()
}

func (s *stops) record(t *shutdown.Termination, now time.Time) {
	sum := t.Summarize()
	if len(sum.Results) == 0 {
		return
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	ns, workload := s.scope(t.Plan.Namespace, t.Plan.Workload, now)
	enforced, trigger := strconv.FormatBool(!t.OnlyRecorded()), string(t.Trigger)
	add := func(vec *prometheus.CounterVec, happened bool, labels ...string) {
		if happened {
			vec.WithLabelValues(append([]string{ns, workload}, labels...)...).Inc()
		}
	}
	complete := true
	for _, r := range sum.Results {
		role := string(r.Role)
		if r.Exited.IsZero() {
			complete = false
		} else {
			s.containers.WithLabelValues(ns, workload, enforced, role, trigger, string(r.Outcome)).Observe(seconds(r.Took))
		}
		if !r.HookStart.IsZero() && !r.HookEnd.IsZero() {
			s.hooks.WithLabelValues(ns, workload, role).Observe(seconds(r.HookEnd.Sub(r.HookStart)))
		}
		add(s.kills, r.Outcome == shutdown.OutcomeKilled, enforced, role)
		add(s.violations, r.OutOfOrder, enforced)
		add(s.overReserve, r.OverReserve)
		add(s.hookFailures, r.HookFailed)
		for range r.Restarts {
			add(s.restarts, true)
		}
	}
	if sum.Gap != nil {
		s.gap.WithLabelValues(ns, workload).Observe(seconds(*sum.Gap))
	}
	// A pod whose end was not seen has no stop time.
	if complete {
		took := seconds(sum.End.Sub(t.Start))
		s.pods.WithLabelValues(ns, workload, enforced, trigger).Observe(took)
		if grace := t.Deadline.Sub(t.Start); grace > 0 {
			s.budget.WithLabelValues(ns, workload, enforced).Observe(took / grace.Seconds())
		}
	}
}

func seconds(d time.Duration) float64 { return max(0, d).Seconds() }

func (s *stops) collect(out chan<- prometheus.Metric, running []shutdown.Pod, now time.Time) {
	s.mu.Lock()
	seen := map[string]bool{}
	for _, pod := range running {
		if namespace, _ := s.scope(pod.Namespace, "", now); !seen[namespace] {
			seen[namespace] = true
			s.zero(namespace)
		}
	}
	s.mu.Unlock()
	for _, vec := range s.all {
		vec.Collect(out)
	}
}
