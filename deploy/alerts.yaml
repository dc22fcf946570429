# Prometheus rules. They expect the replicas of one shard to share `namespace` and `job`.
groups:
  - name: svcmirror
    rules:
      - alert: SvcmirrorHasNoLeader
        expr: max by (namespace, job) (svcmirror_leader) == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: No replica holds the Lease, so nothing is renewed or changed.
      - alert: SvcmirrorIsAbsent
        expr: |
          max by (namespace, job) (max_over_time(svcmirror_build_info[1h]))
            unless max by (namespace, job) (svcmirror_build_info)
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: No replica answers scrapes any longer.
      - alert: SvcmirrorIsFenced
        expr: svcmirror_fenced == 1
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: A replica renews without holding the Lease, so changes do not reach a registry.
      - alert: SvcmirrorSourceIsSilent
        expr: svcmirror_source_contact_age_seconds > 180
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.flow }} has not heard from {{ $labels.source }} for minutes."
      - alert: SvcmirrorTargetIsDown
        expr: svcmirror_target_up == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "The target of {{ $labels.flow }} is not answering."
      - alert: SvcmirrorRecordsAreMissing
        expr: |
          svcmirror_records_wanted > svcmirror_records_registered
            and ignoring (flow) svcmirror_leader == 1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.flow }} has records that its target does not hold."
      - alert: SvcmirrorServicesAreEmptied
        # Of any replica: an older one may remember what a newer one never saw.
        expr: max by (namespace, job, flow) (svcmirror_emptied_services) > 0
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "Services that have lost all their instances in {{ $labels.flow }}: {{ $value }}."
      - alert: SvcmirrorHoldsRemovals
        expr: svcmirror_held_removals > 0
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.flow }} is about to remove most of its records, unannounced."
      - alert: SvcmirrorChangesAreSlow
        expr: histogram_quantile(0.99, rate(svcmirror_change_delay_seconds_bucket[10m])) > 15
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Changes take over 15 s to reach the target of {{ $labels.flow }}."
      - alert: SvcmirrorHeartbeatsAreLate
        expr: histogram_quantile(0.99, rate(svcmirror_heartbeat_lateness_seconds_bucket[5m])) > 10
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "The heartbeats of {{ $labels.flow }} are over 10 s late."
      - alert: SvcmirrorActorsCrash
        expr: increase(svcmirror_actor_restarts_total[15m]) > 0
        labels: {severity: warning}
        annotations:
          summary: "An actor of {{ $labels.flow }} has crashed, which is a bug."
      - alert: SvcmirrorObjectsAreFaulty
        expr: svcmirror_faulty_objects > 0
        for: 30m
        labels: {severity: info}
        annotations:
          summary: "{{ $labels.flow }} has objects that are not mirrored as their owners ask."
