groups:
  - name: soakd
    rules:
      #: Scrapes have failed for 5 minutes.
      - alert: SoakdDown
        # The second half finds a daemon that is scraped under another job name.
        expr: up{job="soakd"} == 0 or (up == 0 and on (job, instance) last_over_time(soakd_build_info[1d]))
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "soakd on {{ $labels.instance }} does not answer."
          description: Nothing is being measured. See `systemctl status soakd`.

      #: The scheduler has made no progress for 10 minutes.
      - alert: SoakdStalled
        expr: time() - soakd_progress_timestamp_seconds > 300
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "soakd on {{ $labels.instance }} answers, but its scheduler makes no progress."
          description: Under systemd the watchdog restarts it. See `journalctl -u soakd`.

      #: Records have waited 10 minutes for the disk.
      - alert: SoakdCannotSave
        expr: soakd_unsaved_records > 0
        for: 10m
        labels: {severity: critical}
        annotations:
          summary: "soakd on {{ $labels.instance }} cannot write its database."
          description: Records wait in memory, and a restart would lose them. The disk is probably full.

      #: A tier has had three errors in a row, and no generation for 10 minutes after.
      - alert: SoakdTierNotGenerating
        expr: soakd_tier_error_streak >= 3
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Tier {{ $labels.tier }} on {{ $labels.instance }} finishes no generation."
          description: Its server may still answer a health route. `soakd status` gives the reason.

      #: An incident is open.
      - alert: SoakdDegrading
        expr: soakd_incident_since_timestamp_seconds
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.subject }} on {{ $labels.instance }} has an open incident, number {{ $labels.id }}."
          description: "`soakd status` says what it is, since when, and what to do."

      # These four name a part of an open incident, so that it can be routed. They have its `id`.
      #: An incident is about unfinished turns, flaws, loops, or prompts that do not fit.
      - alert: SoakdAgentFailing
        expr: soakd_incident_signal_info{signal=~"agent_unfinished|agent_flaws|agent_loop|traffic_truncation"}
        labels: {severity: critical}
        annotations:
          summary: "The turns of {{ $labels.series }} go wrong on {{ $labels.instance }}: {{ $labels.signal }}."
          description: "`soakd status` says how, and what to do, under incident {{ $labels.id }}."

      #: An incident is about an agent that uses far more than usual.
      - alert: SoakdAgentRunaway
        expr: soakd_incident_signal_info{signal="agent_runaway"}
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.series }} uses far more than usual on {{ $labels.instance }}."
          description: "It may be spending money unattended. See incident {{ $labels.id }} in `soakd status`."

      #: An incident is about a longer wait for the same work.
      - alert: SoakdAgentSlow
        expr: soakd_incident_signal_info{signal="agent_slow"}
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.series }} waits longer for the same work on {{ $labels.instance }}."
          description: "`soakd why` says where the wait goes."

      #: An incident is about your agent's notes.
      - alert: SoakdNotesDecaying
        expr: |
          soakd_incident_signal_info and on (job, instance, subject)
            label_replace(soakd_notes_files, "subject", "$1", "schedule", "(.+)")
        labels: {severity: warning}
        annotations:
          summary: "The search of your notes in {{ $labels.subject }} is getting worse on {{ $labels.instance }}: {{ $labels.signal }}."
          description: "`soakd status` says how, and what to do, under incident {{ $labels.id }}."

      #: An incident may reach its limit (memory, disk or another) within three days.
      - alert: SoakdMemoryWall
        expr: soakd_incident_wall_timestamp_seconds - time() < 3 * 86400
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.subject }} on {{ $labels.instance }} may reach a limit within three days."
          description: "`soakd status` names the limit, and says what to do."

      #: Something has been unknown for an hour (12 while soakd gives way), unless it is paused or has yet to run.
      - alert: SoakdUnknown
        # A pause is the owner's own doing, and a nightly schedule may be a day from its first run.
        expr: soakd_unknown{reason!~"paused|not_yet|giving_way"}
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.subject }} on {{ $labels.instance }} is not being measured: {{ $labels.reason }}."
          description: Its health is unknown. `soakd status` says why, and what to do.

      - alert: SoakdUnknown
        # An owner who uses the server for some hours needs no alert for that.
        expr: soakd_unknown{reason="giving_way"}
        for: 12h
        labels: {severity: warning, reason: giving_way}
        annotations:
          summary: "{{ $labels.subject }} on {{ $labels.instance }} has been too busy to measure for half a day."
          description: Its health is unknown. `soakd status` says why, and what to do.

      #: For 15 minutes, swap reads exceed 1 MB/s and memory stalls, where reported, 5%.
      - alert: SoakdSwapThrash
        # Swap in use is normal with zram, and a model load stalls for a moment. Lasting reads with stalls are not.
        expr: |
          avg_over_time(soakd_host_swap_in_bytes_per_second[5m]) > 1e6
            unless avg_over_time(soakd_host_memory_stall_ratio[5m]) < 0.05
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} is thrashing its swap."
          description: Latency now measures the swap. The memory dashboard shows which tree grew.

      #: A tier spent its budget or its credit in the last 6 hours.
      - alert: SoakdBudgetSpent
        expr: time() - soakd_event_last_timestamp_seconds{kind=~"budget_spent|credit_exhausted"} < 6 * 3600
        labels: {severity: info}
        annotations:
          summary: "Tier {{ $labels.subject }} on {{ $labels.instance }} has spent its budget or credit."
          description: It is not measured until there is more. Raise `daily_budget`, or slow its schedules.

      #: Under 1 GB has been free beside the database for 10 minutes.
      - alert: SoakdDiskLow
        expr: soakd_disk_free_bytes < 1e9
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Under 1 GB is free where soakd on {{ $labels.instance }} keeps its database."
          description: When the disk is full, records wait in memory for a while and are then lost.
