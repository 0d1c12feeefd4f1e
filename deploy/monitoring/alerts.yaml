# Prometheus alert rules. docs/runbook.md has an entry under each alert's name.
groups:
  - name: kube-reprieve
    rules:
      - alert: ReprieveDown
        # Matching the job's name also catches a target that has never been up.
        expr: |
          up{job=~".*reprieve.*"} == 0
          or (up == 0 and on (job, instance) last_over_time(reprieve_ready[1d]))
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: The extender does not answer, so its scheduler preempts nothing.
      - alert: ReprieveAbsent
        expr: absent(reprieve_ready)
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: No extender is being scraped.
      - alert: ReprieveNotReady
        expr: reprieve_ready == 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: The extender is not in sync with the API server, so its scheduler preempts nothing.
      - alert: ReprieveMirrorStale
        expr: |
          max without (kind) (reprieve_mirror_age_seconds) > 120
          and max_over_time(reprieve_ready[5m]) == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: The extender's cache is stale. Its watches open, but deliver nothing.
      - alert: ReprieveRequestErrors
        expr: rate(reprieve_request_errors_total[5m]) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: The extender keeps refusing the scheduler's calls.
      - alert: ReprieveSlow
        expr: histogram_quantile(0.99, rate(reprieve_request_seconds_bucket[5m])) > 1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Some calls take over a second, and the scheduler places nothing meanwhile.
      - alert: ReprieveVictimsUnconfirmed
        expr: rate(reprieve_preemptions_total{outcome="victims-unconfirmed"}[5m]) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Preemptors are refused because their victims cannot be read from the API server.
      - alert: ReprieveWritesFailing
        expr: rate(reprieve_api_writes_total{result="failed"}[10m]) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: The extender cannot write Events or nominations.
      - alert: ReprieveUnreadableObjects
        # The second part catches objects in the first list, which are counted before the first scrape.
        expr: |
          increase(reprieve_unreadable_objects_total[15m]) > 0
          or (reprieve_unreadable_objects_total > 0 unless reprieve_unreadable_objects_total offset 15m)
        labels: {severity: warning}
        annotations:
          summary: The extender cannot parse some objects from the API server.
      - alert: ReprieveOwnersUnwatched
        expr: reprieve_unwatched_owner_kinds > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: A kind that an ownerState rule names cannot be watched, so its idle pods are protected too.
      - alert: ReprievePolicyBroken
        expr: reprieve_policy_last_reload_successful == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: The policy file is bad. The last good one is in force, but the extender could not restart.
      - alert: ReprievePoliciesDiffer
        expr: count by (job) (count by (job, hash) (reprieve_policy_info)) > 1
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: The replicas have different policies, so a failover would change what is protected.
      - alert: ReprieveCertificatesBroken
        expr: reprieve_tls_last_reload_successful == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: The TLS files are bad. The last good ones are in use, but the extender could not restart.
      - alert: ReprievePluginErrors
        expr: increase(reprieve_plugin_errors_total[15m]) > 0
        labels: {severity: warning}
        annotations:
          summary: A plugin has failed.
      - alert: ReprieveProtectionOverridden
        expr: increase(reprieve_overrides_total[15m]) > 0
        labels: {severity: warning}
        annotations:
          summary: A protected pod was evicted for a preemptor that may override.
      - alert: ReprieveProtectedPodPreempted
        # Not the counter's increase, which misses the first pod of a scheduler that had no series yet.
        expr: time() - reprieve_protected_preempted_timestamp_seconds < 900 and reprieve_protected_preempted_total > 0
        labels: {severity: warning}
        annotations:
          summary: The scheduler that the label names preempted a protected pod, without asking the extender.
      - alert: ReprieveRoutingDown
        expr: reprieve_routing_down == 1
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: New pods go to the default scheduler, which protects nothing.
      - alert: ReprievePreemptorsBackingOff
        expr: increase(reprieve_preemptions_total{outcome="backing-off"}[15m]) > 0
        labels: {severity: warning}
        annotations:
          summary: A pod was given victims again and again, and was not bound. Something takes its room.
      - alert: ReprieveClockSkew
        expr: abs(reprieve_clock_skew_seconds) > 5
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: The clocks of the extender and the API server differ, so those of the nodes may too.
      - alert: ReprievePreemptorsHeldBack
        expr: rate(reprieve_held_back_total[15m]) > 0
        for: 30m
        labels: {severity: info}
        annotations:
          summary: Pods stay pending because a rule protects the pods that they would preempt.
