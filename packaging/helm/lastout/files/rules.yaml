# Load this file with rule_files, or paste it under the spec of a PrometheusRule.
groups:
  - name: lastout.records
    rules:
      # The latest value, less the one before the window. increase() would extrapolate, and miss
      # a series' first count; it is left for a counter that was reset. With no sample before
      # the window, the daemon says what it has carried over from earlier boots.
      - record: namespace_role:lastout_deadline_kills:increase30m
        expr: |
          sum by (namespace, role) (
            (
              last_over_time(lastout_deadline_kills_total[30m]) - (
                last_over_time(lastout_deadline_kills_total[1h] offset 30m)
                or min_over_time(lastout_deadline_kills_carried[30m])
                or 0 * last_over_time(lastout_deadline_kills_total[30m])
              ) >= 0
              unless resets(lastout_deadline_kills_total[30m]) > 0
            )
            or round(increase(lastout_deadline_kills_total[30m]))
          )
      - record: namespace_enforced:lastout_order_violations:increase30m
        expr: |
          sum by (namespace, enforced) (
            (
              last_over_time(lastout_order_violations_total[30m]) - (
                last_over_time(lastout_order_violations_total[1h] offset 30m)
                or min_over_time(lastout_order_violations_carried[30m])
                or 0 * last_over_time(lastout_order_violations_total[30m])
              ) >= 0
              unless resets(lastout_order_violations_total[30m]) > 0
            )
            or round(increase(lastout_order_violations_total[30m]))
          )
      - record: role:lastout_container_stop_duration_seconds:p99_30m
        expr: histogram_quantile(0.99, sum by (le, role) (rate(lastout_container_stop_duration_seconds_bucket[30m])))
      - record: feature:lastout_enforced:avg
        expr: avg by (feature) (lastout_enforced)
  - name: lastout.alerts
    rules:
      - alert: LastoutDown
        expr: up == 0 and on (job, instance) last_over_time(lastout_build_info[1h])
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: "lastout on {{ $labels.instance }} cannot be scraped."
          runbook: docs/runbook.md#lastoutdown
      - alert: LastoutFault
        expr: lastout_faults > 0
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: "lastout on {{ $labels.instance }} cannot do all of its job."
          runbook: docs/runbook.md#lastoutfault
      - alert: LastoutGateBypassed
        expr: lastout_gate_state{state="bypassed"} == 1
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: "Deleted pods on {{ $labels.instance }} are not stopped in order."
          runbook: docs/runbook.md#lastoutgatebypassed
      - alert: LastoutPodsCutShort
        expr: lastout_pods_cut_short > 0
        for: 1h
        labels:
          severity: info
        annotations:
          summary: "A shutdown of {{ $labels.instance }} would cut some pods' grace."
          runbook: docs/runbook.md#lastoutpodscutshort
      - alert: LastoutOrderViolated
        expr: namespace_enforced:lastout_order_violations:increase30m{enforced="true"} > 0
        for: 1m
        labels:
          severity: warning
        annotations:
          summary: "A sidecar in {{ $labels.namespace }} was stopped before its app."
          runbook: docs/runbook.md#lastoutorderviolated
      - alert: LastoutDeadlineKills
        expr: namespace_role:lastout_deadline_kills:increase30m >= 3
        for: 5m
        labels:
          severity: info
        annotations:
          summary: "Containers in {{ $labels.namespace }} keep being killed at their deadline."
          runbook: docs/runbook.md#lastoutdeadlinekills
      - alert: LastoutNodeShutdownCutShort
        expr: lastout_last_node_shutdown_info{outcome="cut-short"} and on (job, instance) time() - lastout_last_node_shutdown_end_timestamp_seconds < 86400
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.instance }} lost power before its pods had stopped."
          runbook: docs/runbook.md#lastoutnodeshutdowncutshort
      - alert: LastoutNodeShutdownFailed
        expr: lastout_last_node_shutdown_info{outcome="failed"} and on (job, instance) time() - lastout_last_node_shutdown_end_timestamp_seconds < 86400
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.instance }} could not stop its kubelet for its last shutdown."
          runbook: docs/runbook.md#lastoutnodeshutdownfailed
      - alert: LastoutSidecarOOMKilled
        expr: increase(lastout_oom_kills_total{role="sidecar"}[30m]) > 0
        for: 1m
        labels:
          severity: info
        annotations:
          summary: "A sidecar on {{ $labels.instance }} was killed for lack of memory."
          runbook: docs/runbook.md#lastoutsidecaroomkilled
