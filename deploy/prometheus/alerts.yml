# docs/operations/alerts.md says what to do for each. The rules expect one cluster, scraped as the jobs
# terse-node and terse-router.
groups:
  - name: terse-routers
    rules:
      - alert: TerseNoRouter
        expr: absent(up{job="terse-router"} == 1)
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: No router answers Prometheus.
      - alert: TerseRouterDown
        expr: up{job="terse-router"} == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "Router {{ $labels.instance }} does not answer."
      - alert: TerseVisitsFailing
        expr: >-
          sum(rate(terse_visit_answers_total{status=~"5.."}[2m]))
          / sum(rate(terse_visit_answers_total[2m])) > 0.001
        for: 3m
        labels: {severity: critical}
        annotations:
          summary: "{{ $value | humanizePercentage }} of visits fail."
      - alert: TerseApiFailing
        expr: >-
          sum(rate(terse_api_requests_total{status=~"5.."}[2m]))
          / sum(rate(terse_api_requests_total[2m])) > 0.05
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "{{ $value | humanizePercentage }} of API calls fail."
      - alert: TerseLeasesLapsed
        expr: terse_leases_lapsed > 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "Router {{ $labels.instance }} lacks {{ $value }} leases, and answers stale."
      - alert: TerseVisitsSlow
        expr: histogram_quantile(0.99, sum by (le) (rate(terse_visit_miss_seconds_bucket[5m]))) > 0.25
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Of the visits that need a node, 1% take over {{ $value | humanizeDuration }}."
      - alert: TerseRequestsShed
        expr: sum by (instance, reason) (rate(terse_requests_shed_total[2m])) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "Router {{ $labels.instance }} refuses requests: {{ $labels.reason }}."
      - alert: TerseClicksDropped
        expr: sum by (instance, cause) (increase(terse_clicks_dropped_total[10m])) > 0
        labels: {severity: warning}
        annotations:
          summary: "Router {{ $labels.instance }} has dropped clicks: {{ $labels.cause }}."
      - alert: TerseEventsDropped
        expr: sum by (instance, sink, cause) (increase(terse_events_dropped_total[10m])) > 0
        labels: {severity: warning}
        annotations:
          summary: "Router {{ $labels.instance }} has dropped events for {{ $labels.sink }}: {{ $labels.cause }}."
      - alert: TerseWebhooksFailing
        # One dead receiver is its owner's concern, so any delivery at all clears this.
        expr: >-
          sum(increase(terse_webhook_attempts_total{outcome="failed"}[1h])) > 0
          unless sum(increase(terse_webhook_attempts_total{outcome="delivered"}[1h])) > 0
        for: 2h
        labels: {severity: warning}
        annotations:
          summary: Every attempt to deliver a webhook's event has failed for hours.
      - alert: TerseCertificateExpiring
        expr: terse_tls_certificate_expiry_timestamp_seconds - time() < 14 * 86400
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "The certificate of {{ $labels.instance }} has under 14 days left."
      - alert: TerseCertificateRefused
        expr: terse_tls_reload_failing == 1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Router {{ $labels.instance }} cannot use its new certificate."

  - name: terse-nodes
    rules:
      - alert: TerseNodeDown
        expr: up{job="terse-node"} == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "Node {{ $labels.instance }} does not answer."
      - alert: TerseGroupsLeaderless
        expr: terse_groups_leaderless > 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "Node {{ $labels.instance }} knows no leader for {{ $value }} groups."
      - alert: TerseGroupsDegraded
        # This is longer than the default --dead-after, after which healing begins.
        expr: sum(terse_groups_degraded) > 0
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value }} groups lack a replica."
      - alert: TerseElectionsFrequent
        # A node counts only the elections that it wins, which are a third of those in its groups.
        expr: >-
          sum by (instance) (increase(terse_raft_elections_total[10m]))
          > sum by (instance) (terse_replicas)
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "The groups of {{ $labels.instance }} keep changing leaders."
      - alert: TerseNodeRolledBack
        expr: terse_rolled_back == 1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Node {{ $labels.instance }} runs on an older copy of its folder, and is not rebuilt yet."
      - alert: TerseNodesDiverged
        expr: terse_peers_diverged > 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "Node {{ $labels.instance }} holds changes that cannot be merged with another node's."
      - alert: TerseDiskLow
        expr: terse_disk_free_bytes / terse_disk_size_bytes < 0.2
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "The disk of {{ $labels.instance }} is {{ $value | humanizePercentage }} free."
      - alert: TerseDiskAlmostFull
        expr: terse_disk_free_bytes / terse_disk_size_bytes < 0.05 or terse_disk_free_bytes < 2^30
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "The disk of {{ $labels.instance }} has under 5% or 1 GiB free."
      - alert: TerseDiskSlow
        expr: >-
          histogram_quantile(0.99, sum by (instance, le) (rate(terse_log_sync_seconds_bucket[5m])))
          > 0.1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "On {{ $labels.instance }}, 1% of fsyncs take over {{ $value | humanizeDuration }}."
      - alert: TerseWritesStalled
        expr: avg_over_time(terse_rocksdb_write_stalled[5m]) > 0.2
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "RocksDB on {{ $labels.instance }} holds back writes."
      - alert: TerseConnectionsRefused
        expr: rate(terse_connections_refused_total[5m]) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Callers of {{ $labels.instance }} have a wrong secret or cluster."
      - alert: TerseBackupOld
        # A node that is cut off has not heard of the latest backup. Before the first, the age is +Inf.
        expr: min(terse_backup_age_seconds) > 26 * 3600
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: The cluster has no backup from the last 26 hours.

  # Only the meta group's leader has these figures. `max` and `min` drop its name, so that an
  # election does not start an alert's wait again.
  - name: terse-cluster
    rules:
      - alert: TerseNoMetaLeader
        expr: absent(terse_meta_leader == 1)
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: No node that Prometheus reaches leads the meta group.
      - alert: TerseNodeDead
        expr: max(terse_nodes{state="dead"} and on (instance) terse_meta_leader == 1) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "The cluster has given up on {{ $value }} of its nodes."
      - alert: TerseMovesAbandoned
        expr: sum(increase(terse_moves_total{outcome="abandoned"}[1h])) > 3
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: Moves of replicas keep being abandoned.
      - alert: TerseMoveStalled
        expr: sum(increase(terse_moves_stalled_total[1h])) > 0
        labels: {severity: warning}
        annotations:
          summary: A move of a replica made no progress, and was abandoned.
      - alert: TersePlacementPaused
        expr: max(terse_placement_paused and on (instance) terse_meta_leader == 1) > 0
        for: 4h
        labels: {severity: warning}
        annotations:
          summary: Placement has been paused for hours.
      - alert: TerseIdsLow
        expr: >-
          min by (length) (
            terse_ids_left / terse_ids_capacity and on (instance) terse_meta_leader == 1
          ) < 0.2 > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value | humanizePercentage }} of the codes of length {{ $labels.length }} are left."
      - alert: TerseMixedVersions
        expr: count(count by (version) (terse_build_info)) > 1
        for: 6h
        labels: {severity: warning}
        annotations:
          summary: "{{ $value }} versions of Terse are running."
