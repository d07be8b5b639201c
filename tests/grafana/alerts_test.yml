# For `promtool test rules`. Each alert has a case that fires, beside the healthy case most like it.
rule_files: [../../grafana/prometheus/alerts.yml]
evaluation_interval: 1m

tests:
  - name: down, under any job name; not for a restart, nor for another exporter
    interval: 1m
    input_series:
      - {series: 'up{job="soakd", instance="dead"}', values: 1 0x20}
      - {series: 'up{job="soakd", instance="restarted"}', values: 1x7 0 0 0 1x10}
      - {series: 'up{job="agents", instance="renamed"}', values: 1 0x20}
      - {series: 'soakd_build_info{job="agents", instance="renamed"}', values: 1 stale}
      - {series: 'up{job="node", instance="other"}', values: 0x20}
    promql_expr_test:
      - expr: &firing count by (alertname, instance) (ALERTS{alertstate="firing"})
        eval_time: 10m
        exp_samples:
          - {labels: '{alertname="SoakdDown", instance="dead"}', value: 1}
          - {labels: '{alertname="SoakdDown", instance="renamed"}', value: 1}

  - name: stalled, and unable to save; not for a commit that waits a moment
    interval: 1m
    input_series:
      - {series: 'soakd_progress_timestamp_seconds{instance="stuck"}', values: 0 60x20}
      - {series: 'soakd_progress_timestamp_seconds{instance="fine"}', values: 0+60x20}
      - {series: 'soakd_unsaved_records{instance="full"}', values: 0+9x20}
      - {series: 'soakd_unsaved_records{instance="fine"}', values: 0x13 3 3 0x5}
    promql_expr_test:
      - expr: *firing
        eval_time: 15m
        exp_samples:
          - {labels: '{alertname="SoakdStalled", instance="stuck"}', value: 1}
          - {labels: '{alertname="SoakdCannotSave", instance="full"}', value: 1}

  - name: a tier that finishes nothing; not for a stray error, nor for a short outage
    interval: 1m
    input_series:
      - {series: 'soakd_tier_error_streak{instance="nuc", tier="dead"}', values: 0+1x20}
      - {series: 'soakd_tier_error_streak{instance="nuc", tier="nightly"}', values: 1x20}
      - {series: 'soakd_tier_error_streak{instance="nuc", tier="upgraded"}', values: 0x8 1+1x6 0x5}
    alert_rule_test:
      - alertname: SoakdTierNotGenerating
        eval_time: 15m
        exp_alerts:
          - exp_labels: {instance: nuc, tier: dead, severity: warning}
            exp_annotations:
              summary: Tier dead on nuc finishes no generation.
              description: Its server may still answer a health route. `soakd status` gives the reason.

  - name: an open incident; not a verdict that is yet to be confirmed
    interval: 1m
    input_series:
      - {series: 'soakd_incident_since_timestamp_seconds{instance="firm", id="1", subject="t"}', values: 3x5}
      - {series: 'soakd_verdict_state{instance="young", subject="t", signal="ttft"}', values: 3x5}
    promql_expr_test:
      - expr: *firing
        eval_time: 2m
        exp_samples:
          - {labels: '{alertname="SoakdDegrading", instance="firm"}', value: 1}

  - name: each part of an incident on the agent or its notes; not a tier's, nor the store of invented facts
    interval: 1m
    input_series:
      - {series: 'soakd_incident_signal_info{instance="broken", subject="home", signal="agent_flaws"}', values: 1x5}
      - {series: 'soakd_incident_signal_info{instance="spender", subject="home", signal="agent_runaway"}', values: 1x5}
      - {series: 'soakd_incident_signal_info{instance="slow", subject="home", signal="agent_slow"}', values: 1x5}
      - {series: 'soakd_incident_signal_info{instance="mended", subject="home", signal="agent_slow"}', values: 1 stale}
      - {series: 'soakd_incident_signal_info{instance="notes", subject="mine", signal="recall"}', values: 1x5}
      - {series: 'soakd_notes_files{instance="notes", schedule="mine"}', values: 300x5}
      - {series: 'soakd_incident_signal_info{instance="other", subject="facts", signal="recall"}', values: 1x5}
      - {series: 'soakd_incident_signal_info{instance="other", subject="small", signal="ttft"}', values: 1x5}
      - {series: 'soakd_notes_files{instance="other", schedule="mine"}', values: 300x5}
      - {series: 'soakd_suggestions_open{instance="other"}', values: 2x5}
    promql_expr_test:
      - expr: *firing
        eval_time: 2m
        exp_samples:
          - {labels: '{alertname="SoakdAgentFailing", instance="broken"}', value: 1}
          - {labels: '{alertname="SoakdAgentRunaway", instance="spender"}', value: 1}
          - {labels: '{alertname="SoakdAgentSlow", instance="slow"}', value: 1}
          - {labels: '{alertname="SoakdNotesDecaying", instance="notes"}', value: 1}

  - name: the wall within three days
    interval: 1m
    input_series:
      - {series: 'soakd_incident_wall_timestamp_seconds{instance="near"}', values: 250000x5}
      - {series: 'soakd_incident_wall_timestamp_seconds{instance="far"}', values: 270000x5}
    promql_expr_test:
      - expr: *firing
        eval_time: 2m
        exp_samples:
          - {labels: '{alertname="SoakdMemoryWall", instance="near"}', value: 1}

  - name: unknown for an hour, unless its owner paused it
    interval: 1m
    input_series:
      - {series: 'soakd_unknown{instance="skipped", subject="t", reason="would_evict"}', values: 1x70}
      - {series: 'soakd_unknown{instance="paused", subject="t", reason="paused"}', values: 1x70}
      - {series: 'soakd_unknown{instance="brief", subject="t", reason="max_busy"}', values: _x40 1x30}
    promql_expr_test:
      - expr: *firing
        eval_time: 65m
        exp_samples:
          - {labels: '{alertname="SoakdUnknown", instance="skipped"}', value: 1}

  - name: unknown for half a day, where its owner keeps the server busy
    interval: 1m
    input_series:
      - {series: 'soakd_unknown{instance="busy", subject="t", reason="giving_way"}', values: 1x730}
    promql_expr_test:
      - expr: *firing
        eval_time: 11h
        exp_samples: []
      - expr: *firing
        eval_time: 12h5m
        exp_samples:
          - {labels: '{alertname="SoakdUnknown", instance="busy"}', value: 1}

  - name: thrash; not for painless zram traffic, nor for a model load
    interval: 1m
    input_series:
      - {series: 'soakd_host_swap_in_bytes_per_second{instance="thrash"}', values: 9000000x30}
      - {series: 'soakd_host_memory_stall_ratio{instance="thrash"}', values: 0.15x30}
      - {series: 'soakd_host_swap_in_bytes_per_second{instance="no-psi"}', values: 9000000x30}
      - {series: 'soakd_host_swap_in_bytes_per_second{instance="zram"}', values: 2000000x30}
      - {series: 'soakd_host_memory_stall_ratio{instance="zram"}', values: 0.005x30}
      - {series: 'soakd_host_swap_in_bytes_per_second{instance="load"}', values: 0x15 90000000x2 0x12}
      - {series: 'soakd_host_memory_stall_ratio{instance="load"}', values: 0x15 0.6x2 0x12}
    promql_expr_test:
      - expr: *firing
        eval_time: 20m
        exp_samples:
          - {labels: '{alertname="SoakdSwapThrash", instance="thrash"}', value: 1}
          - {labels: '{alertname="SoakdSwapThrash", instance="no-psi"}', value: 1}

  - name: a budget spent, the first time too, and only for a while
    interval: 1m
    input_series:
      - series: 'soakd_event_last_timestamp_seconds{instance="spent", kind="budget_spent", subject="cloud"}'
        values: _x9 600x400
      - series: 'soakd_event_last_timestamp_seconds{instance="fine", kind="note", subject="soakd"}'
        values: _x9 600x400
    promql_expr_test:
      - expr: *firing
        eval_time: 12m
        exp_samples:
          - {labels: '{alertname="SoakdBudgetSpent", instance="spent"}', value: 1}
      - expr: *firing
        eval_time: 380m
        exp_samples: []

  - name: disk low
    interval: 1m
    input_series:
      - {series: 'soakd_disk_free_bytes{instance="low"}', values: 900000000x20}
      - {series: 'soakd_disk_free_bytes{instance="fine"}', values: 1100000000x20}
    promql_expr_test:
      - expr: *firing
        eval_time: 15m
        exp_samples:
          - {labels: '{alertname="SoakdDiskLow", instance="low"}', value: 1}
