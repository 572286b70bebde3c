rule_files: [rules.yaml]
evaluation_interval: 1m
tests:
  - interval: 1m
    input_series:
      - series: 'up{instance="a"}'
        values: 1x10 0x30
      - series: 'lastout_build_info{instance="a"}'
        values: 1x10
    alert_rule_test:
      - {alertname: LastoutDown, eval_time: 20m, exp_alerts: []}
      - alertname: LastoutDown
        eval_time: 30m
        exp_alerts:
          - exp_labels: {instance: "a", severity: "warning"}
            exp_annotations:
              summary: "lastout on a cannot be scraped."
              runbook: docs/runbook.md#lastoutdown
  - interval: 1m
    input_series:
      - series: 'lastout_faults{instance="a"}'
        values: 0x10 1x30
    alert_rule_test:
      - {alertname: LastoutFault, eval_time: 20m, exp_alerts: []}
      - alertname: LastoutFault
        eval_time: 30m
        exp_alerts:
          - exp_labels: {instance: "a", severity: "warning"}
            exp_annotations:
              summary: "lastout on a cannot do all of its job."
              runbook: docs/runbook.md#lastoutfault
  - interval: 1m
    input_series:
      - series: 'lastout_gate_state{instance="a",state="bypassed"}'
        values: 0x10 1x30
    alert_rule_test:
      - {alertname: LastoutGateBypassed, eval_time: 15m, exp_alerts: []}
      - alertname: LastoutGateBypassed
        eval_time: 25m
        exp_alerts:
          - exp_labels: {instance: "a", state: "bypassed", severity: "warning"}
            exp_annotations:
              summary: "Deleted pods on a are not stopped in order."
              runbook: docs/runbook.md#lastoutgatebypassed
  - interval: 1m
    input_series:
      - series: 'lastout_pods_cut_short{instance="a"}'
        values: 0x10 2x80
    alert_rule_test:
      - {alertname: LastoutPodsCutShort, eval_time: 60m, exp_alerts: []}
      - alertname: LastoutPodsCutShort
        eval_time: 80m
        exp_alerts:
          - exp_labels: {instance: "a", severity: "info"}
            exp_annotations:
              summary: "A shutdown of a would cut some pods' grace."
              runbook: docs/runbook.md#lastoutpodscutshort
  - interval: 1m
    input_series:
      - series: 'lastout_order_violations_total{instance="a",namespace="shop",enforced="true"}'
        values: 0x10 1x30
      - series: 'lastout_order_violations_total{instance="a",namespace="seen",enforced="false"}'
        values: 0+1x40
    alert_rule_test:
      - {alertname: LastoutOrderViolated, eval_time: 10m, exp_alerts: []}
      - alertname: LastoutOrderViolated
        eval_time: 15m
        exp_alerts:
          - exp_labels: {namespace: "shop", enforced: "true", severity: "warning"}
            exp_annotations:
              summary: "A sidecar in shop was stopped before its app."
              runbook: docs/runbook.md#lastoutorderviolated
  - interval: 1m
    input_series:
      - series: 'lastout_deadline_kills_total{instance="a",namespace="shop",role="app"}'
        values: 0x10 5x30
    alert_rule_test:
      - {alertname: LastoutDeadlineKills, eval_time: 10m, exp_alerts: []}
      - alertname: LastoutDeadlineKills
        eval_time: 20m
        exp_alerts:
          - exp_labels: {namespace: "shop", role: "app", severity: "info"}
            exp_annotations:
              summary: "Containers in shop keep being killed at their deadline."
              runbook: docs/runbook.md#lastoutdeadlinekills
  - interval: 1m
    input_series:
      - series: 'lastout_last_node_shutdown_info{instance="a",outcome="cut-short"}'
        values: 1x1500
      - series: 'lastout_last_node_shutdown_end_timestamp_seconds{instance="a"}'
        values: 0x1500
      - series: 'lastout_last_node_shutdown_info{instance="b",outcome="failed"}'
        values: 1x1500
      - series: 'lastout_last_node_shutdown_end_timestamp_seconds{instance="b"}'
        values: 0x1500
    alert_rule_test:
      - alertname: LastoutNodeShutdownFailed
        eval_time: 10m
        exp_alerts:
          - exp_labels: {instance: "b", outcome: "failed", severity: "warning"}
            exp_annotations:
              summary: "b could not stop its kubelet for its last shutdown."
              runbook: docs/runbook.md#lastoutnodeshutdownfailed
      - {alertname: LastoutNodeShutdownCutShort, eval_time: 24h30m, exp_alerts: []}
      - alertname: LastoutNodeShutdownCutShort
        eval_time: 10m
        exp_alerts:
          - exp_labels: {instance: "a", outcome: "cut-short", severity: "warning"}
            exp_annotations:
              summary: "a lost power before its pods had stopped."
              runbook: docs/runbook.md#lastoutnodeshutdowncutshort
  - interval: 1m
    input_series:
      - series: 'lastout_oom_kills_total{instance="a",role="sidecar"}'
        values: 0x10 1x30
    alert_rule_test:
      - {alertname: LastoutSidecarOOMKilled, eval_time: 10m, exp_alerts: []}
      - alertname: LastoutSidecarOOMKilled
        eval_time: 15m
        exp_alerts:
          - exp_labels: {instance: "a", role: "sidecar", severity: "info"}
            exp_annotations:
              summary: "A sidecar on a was killed for lack of memory."
              runbook: docs/runbook.md#lastoutsidecaroomkilled
  - interval: 1m
    input_series:
      # Four power-offs, with 4, 4, 4 and no kills.
      - series: 'lastout_deadline_kills_total{instance="a",namespace="reboots",role="app"}'
        values: 0x2 stale _ 4x2 stale _ 8x2 stale _ 12x2 stale _ 12x30
      - series: 'lastout_deadline_kills_carried{instance="a",namespace="reboots",role="app"}'
        values: _x5 0x2 stale _ 4x2 stale _ 8x2 stale _ 12x30
      # A node that is off for two hours, after 4 kills on top of 100.
      - series: 'lastout_deadline_kills_total{instance="a",namespace="night",role="app"}'
        values: 100x9 stale _x119 104x40
      - series: 'lastout_deadline_kills_carried{instance="a",namespace="night",role="app"}'
        values: 100x9 stale _x119 100x40
      # A daemon that has lost its totals, or one that keeps none.
      - series: 'lastout_deadline_kills_total{instance="a",namespace="reset",role="app"}'
        values: 0x4 5x4 0x4 2x40
      # A series that begins with its first count.
      - series: 'lastout_deadline_kills_total{instance="a",namespace="new",role="app"}'
        values: _x5 3x40
    promql_expr_test:
      - expr: namespace_role:lastout_deadline_kills:increase30m{namespace="reboots"}
        eval_time: 6m
        exp_samples:
          - {labels: 'namespace_role:lastout_deadline_kills:increase30m{namespace="reboots",role="app"}', value: 4}
      - expr: namespace_role:lastout_deadline_kills:increase30m{namespace="reboots"}
        eval_time: 11m
        exp_samples:
          - {labels: 'namespace_role:lastout_deadline_kills:increase30m{namespace="reboots",role="app"}', value: 8}
      - expr: namespace_role:lastout_deadline_kills:increase30m{namespace="reboots"}
        eval_time: 14m
        exp_samples:
          - {labels: 'namespace_role:lastout_deadline_kills:increase30m{namespace="reboots",role="app"}', value: 8}
      - expr: namespace_role:lastout_deadline_kills:increase30m{namespace="reboots"}
        eval_time: 16m
        exp_samples:
          - {labels: 'namespace_role:lastout_deadline_kills:increase30m{namespace="reboots",role="app"}', value: 12}
      - expr: namespace_role:lastout_deadline_kills:increase30m{namespace="reboots"}
        eval_time: 25m
        exp_samples:
          - {labels: 'namespace_role:lastout_deadline_kills:increase30m{namespace="reboots",role="app"}', value: 12}
      - expr: namespace_role:lastout_deadline_kills:increase30m{namespace="reboots"}
        eval_time: 41m
        exp_samples:
          - {labels: 'namespace_role:lastout_deadline_kills:increase30m{namespace="reboots",role="app"}', value: 4}
      - expr: namespace_role:lastout_deadline_kills:increase30m{namespace="night"}
        eval_time: 5m
        exp_samples:
          - {labels: 'namespace_role:lastout_deadline_kills:increase30m{namespace="night",role="app"}', value: 0}
      - expr: namespace_role:lastout_deadline_kills:increase30m{namespace="night"}
        eval_time: 140m
        exp_samples:
          - {labels: 'namespace_role:lastout_deadline_kills:increase30m{namespace="night",role="app"}', value: 4}
      - expr: namespace_role:lastout_deadline_kills:increase30m{namespace="night"}
        eval_time: 165m
        exp_samples:
          - {labels: 'namespace_role:lastout_deadline_kills:increase30m{namespace="night",role="app"}', value: 0}
      - expr: namespace_role:lastout_deadline_kills:increase30m{namespace="reset"}
        eval_time: 25m
        exp_samples:
          - {labels: 'namespace_role:lastout_deadline_kills:increase30m{namespace="reset",role="app"}', value: 7}
      - expr: namespace_role:lastout_deadline_kills:increase30m{namespace="new"}
        eval_time: 25m
        exp_samples:
          - {labels: 'namespace_role:lastout_deadline_kills:increase30m{namespace="new",role="app"}', value: 3}
