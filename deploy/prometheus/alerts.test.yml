# promtool test rules alerts.test.yml
#
# Each test asks for all firing alerts, so it also shows that the others do not fire.
rule_files: [alerts.yml]
evaluation_interval: 1m

tests:
  - name: a healthy cluster, with an election and an old leader's figures, raises nothing
    interval: 1m
    input_series:
      - &router {series: 'up{job="terse-router", instance="r1"}', values: 1x400}
      - &leader {series: 'terse_meta_leader{instance="n1"}', values: 1x400}
      - {series: 'terse_meta_leader{instance="n2"}', values: 0x400}
      - {series: 'terse_nodes{instance="n2", state="dead"}', values: 1x400}
      - {series: 'terse_nodes{instance="n1", state="dead"}', values: 0x400}
      - {series: 'terse_placement_paused{instance="n2"}', values: 1x400}
      - {series: 'up{job="terse-node", instance="n3"}', values: 1x10 0x2 1x400}
      - {series: 'terse_groups_leaderless{instance="n1"}', values: 0x10 6 0x400}
      - {series: 'terse_groups_degraded{instance="n1"}', values: 0x10 6x2 0x400}
      - {series: 'terse_leases_lapsed{instance="r1"}', values: 0x10 6 0x400}
      - {series: 'terse_rolled_back{instance="n1"}', values: 0x10 1x2 0x400}
      - {series: 'terse_raft_elections_total{instance="n1"}', values: 0x10 34x400}
      - {series: 'terse_replicas{instance="n1"}', values: 17x400}
      - {series: 'terse_visit_answers_total{status="302"}', values: 0+1000x400}
      - {series: 'terse_visit_answers_total{status="404"}', values: 0+9000x400}
      - {series: 'terse_visit_answers_total{status="503"}', values: 0x10 500x400}
      - {series: 'terse_api_requests_total{status="422"}', values: 0+10x400}
      # Drops from before the first scrape do not fire the alert.
      - {series: 'terse_clicks_dropped_total{instance="r1", cause="buffer"}', values: 7x400}
      - {series: 'terse_events_dropped_total{instance="r1", cause="refused"}', values: 7x400}
      # One receiver is dead, and another router delivers to the others.
      - {series: 'terse_webhook_attempts_total{instance="r1", outcome="failed"}', values: 0+1x400}
      - {series: 'terse_webhook_attempts_total{instance="r2", outcome="delivered"}', values: 0+1x400}
      # A nightly backup, of which one node has not heard.
      - {series: 'terse_backup_age_seconds{instance="n1"}', values: 72000+60x300 3600+60x100}
      - {series: 'terse_backup_age_seconds{instance="n2"}', values: 200000+60x400}
      - {series: 'terse_disk_free_bytes{instance="n1"}', values: 50e9x400}
      - {series: 'terse_disk_size_bytes{instance="n1"}', values: 100e9x400}
      - {series: 'terse_log_sync_seconds_bucket{instance="n1", le="0.025"}', values: 0+100x400}
      - {series: 'terse_log_sync_seconds_bucket{instance="n1", le="+Inf"}', values: 0+100x400}
      - {series: 'terse_tls_certificate_expiry_timestamp_seconds', values: 2592000x400}
      # A length that is used up has been dealt with, or was retired by a restore.
      - {series: 'terse_ids_left{instance="n1", length="4"}', values: 0x400}
      - {series: 'terse_ids_capacity{instance="n1", length="4"}', values: 100x400}
      - {series: 'terse_build_info{role="node", version="1"}', values: 1x400}
      - {series: 'terse_build_info{role="router", version="1"}', values: 1x400}
    promql_expr_test:
      - expr: count_over_time(ALERTS{alertstate="firing"}[400m])
        eval_time: 400m
        exp_samples: []

  - name: silence is an alert
    interval: 1m
    input_series:
      - {series: 'up{job="terse-router", instance="r1"}', values: 0x10}
      - {series: 'up{job="terse-node", instance="n1"}', values: 0x10}
    promql_expr_test:
      - expr: &firing count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 6m
        exp_samples:
          - {labels: '{alertname="TerseNoRouter"}', value: 1}
          - {labels: '{alertname="TerseRouterDown"}', value: 1}
          - {labels: '{alertname="TerseNodeDown"}', value: 1}
          - {labels: '{alertname="TerseNoMetaLeader"}', value: 1}

  - name: a range loses its majority
    interval: 1m
    input_series:
      - *router
      - *leader
      - {series: 'terse_groups_leaderless{instance="n1"}', values: 2x10}
      - {series: 'terse_leases_lapsed{instance="r1"}', values: 2x10}
      - {series: 'terse_visit_answers_total{status="302"}', values: 0+990x10}
      - {series: 'terse_visit_answers_total{status="503"}', values: 0+10x10}
      - {series: 'terse_api_requests_total{status="201"}', values: 0+90x10}
      - {series: 'terse_api_requests_total{status="503"}', values: 0+10x10}
    promql_expr_test:
      - expr: *firing
        eval_time: 8m
        exp_samples:
          - {labels: '{alertname="TerseGroupsLeaderless"}', value: 1}
          - {labels: '{alertname="TerseLeasesLapsed"}', value: 1}
          - {labels: '{alertname="TerseVisitsFailing"}', value: 1}
          - {labels: '{alertname="TerseApiFailing"}', value: 1}

  - name: one burst of drops is an alert, which ends by itself
    interval: 1m
    input_series:
      - *router
      - *leader
      - {series: 'terse_clicks_dropped_total{instance="r1", cause="backlog"}', values: 0x5 900x30}
      - {series: 'terse_events_dropped_total{instance="r1", cause="queue_full"}', values: 0x5 900x30}
    promql_expr_test:
      - expr: *firing
        eval_time: 8m
        exp_samples:
          - {labels: '{alertname="TerseClicksDropped"}', value: 1}
          - {labels: '{alertname="TerseEventsDropped"}', value: 1}
      - expr: *firing
        eval_time: 20m
        exp_samples: []

  - name: backups stop and no webhook is delivered, and then both recover
    interval: 1m
    input_series:
      - *router
      - *leader
      - {series: 'terse_backup_age_seconds{instance="n1"}', values: 90000+60x150 60x30}
      - {series: 'terse_webhook_attempts_total{outcome="failed"}', values: 0+1x180}
      - {series: 'terse_webhook_attempts_total{outcome="delivered"}', values: 5x150 6x30}
    promql_expr_test:
      - expr: *firing
        eval_time: 110m
        exp_samples: []
      - expr: *firing
        eval_time: 140m
        exp_samples:
          - {labels: '{alertname="TerseBackupOld"}', value: 1}
          - {labels: '{alertname="TerseWebhooksFailing"}', value: 1}
      - expr: *firing
        eval_time: 160m
        exp_samples: []

  - name: there has never been a backup, and a receiver was down for a short time
    interval: 1m
    input_series:
      - *router
      - *leader
      - {series: 'terse_backup_age_seconds{instance="n1"}', values: Inf+0x180}
      - {series: 'terse_webhook_attempts_total{outcome="failed"}', values: 0+1x10 10x170}
    promql_expr_test:
      - expr: *firing
        eval_time: 130m
        exp_samples:
          - {labels: '{alertname="TerseBackupOld"}', value: 1}

  - name: a slow disk and a full one
    interval: 1m
    input_series:
      - *router
      - *leader
      - {series: 'terse_disk_free_bytes{instance="n1"}', values: 15e9x30}
      - {series: 'terse_disk_size_bytes{instance="n1"}', values: 100e9x30}
      - {series: 'terse_disk_free_bytes{instance="n2"}', values: 4e9x30}
      - {series: 'terse_disk_size_bytes{instance="n2"}', values: 100e9x30}
      - {series: 'terse_disk_free_bytes{instance="n3"}', values: 1e9x30}
      - {series: 'terse_disk_size_bytes{instance="n3"}', values: 4e9x30}
      - {series: 'terse_log_sync_seconds_bucket{instance="n1", le="0.1"}', values: 0+90x30}
      - {series: 'terse_log_sync_seconds_bucket{instance="n1", le="1"}', values: 0+100x30}
      - {series: 'terse_log_sync_seconds_bucket{instance="n1", le="+Inf"}', values: 0+100x30}
      - {series: 'terse_visit_miss_seconds_bucket{le="0.25"}', values: 0+90x30}
      - {series: 'terse_visit_miss_seconds_bucket{le="1"}', values: 0+100x30}
      - {series: 'terse_visit_miss_seconds_bucket{le="+Inf"}', values: 0+100x30}
      - {series: 'terse_rocksdb_write_stalled{instance="n1"}', values: 1x30}
      - {series: 'terse_raft_elections_total{instance="n1"}', values: 0+20x30}
      - {series: 'terse_replicas{instance="n1"}', values: 17x30}
      - {series: 'terse_requests_shed_total{instance="r1", reason="any"}', values: 0+5x30}
    promql_expr_test:
      - expr: *firing
        eval_time: 25m
        exp_samples:
          - {labels: '{alertname="TerseDiskLow"}', value: 2}
          - {labels: '{alertname="TerseDiskAlmostFull"}', value: 2}
          - {labels: '{alertname="TerseDiskSlow"}', value: 1}
          - {labels: '{alertname="TerseVisitsSlow"}', value: 1}
          - {labels: '{alertname="TerseWritesStalled"}', value: 1}
          - {labels: '{alertname="TerseElectionsFrequent"}', value: 1}
          - {labels: '{alertname="TerseRequestsShed"}', value: 1}

  - name: work left undone, across a change of the meta leader
    interval: 1m
    input_series:
      - *router
      - {series: 'terse_meta_leader{instance="n1"}', values: 1x299 0x100}
      - {series: 'terse_meta_leader{instance="n2"}', values: 0x299 1x100}
      - {series: 'terse_placement_paused{instance="n1"}', values: 1x400}
      - {series: 'terse_placement_paused{instance="n2"}', values: 1x400}
      - {series: 'terse_nodes{instance="n2", state="dead"}', values: 1x400}
      - {series: 'terse_groups_degraded{instance="n2"}', values: 5x400}
      - {series: 'terse_moves_total{outcome="abandoned"}', values: 0+1x400}
      - {series: 'terse_moves_stalled_total{instance="n2"}', values: 0x350 1x50}
      - {series: 'terse_rolled_back{instance="n1"}', values: 1x400}
      - {series: 'terse_peers_diverged{instance="n1"}', values: 1x400}
      - {series: 'terse_ids_left{instance="n2", length="4"}', values: 10x400}
      - {series: 'terse_ids_capacity{instance="n2", length="4"}', values: 100x400}
      - {series: 'terse_connections_refused_total{instance="n1"}', values: 0+1x400}
      - {series: 'terse_tls_certificate_expiry_timestamp_seconds', values: 864000x400}
      - {series: 'terse_tls_reload_failing', values: 1x400}
      - {series: 'terse_build_info{version="1"}', values: 1x400}
      - {series: 'terse_build_info{version="2"}', values: 1x400}
    promql_expr_test:
      - expr: *firing
        eval_time: 370m
        exp_samples:
          - {labels: '{alertname="TersePlacementPaused"}', value: 1}
          - {labels: '{alertname="TerseNodeDead"}', value: 1}
          - {labels: '{alertname="TerseGroupsDegraded"}', value: 1}
          - {labels: '{alertname="TerseMovesAbandoned"}', value: 1}
          - {labels: '{alertname="TerseMoveStalled"}', value: 1}
          - {labels: '{alertname="TerseNodeRolledBack"}', value: 1}
          - {labels: '{alertname="TerseNodesDiverged"}', value: 1}
          - {labels: '{alertname="TerseIdsLow"}', value: 1}
          - {labels: '{alertname="TerseConnectionsRefused"}', value: 1}
          - {labels: '{alertname="TerseCertificateExpiring"}', value: 1}
          - {labels: '{alertname="TerseCertificateRefused"}', value: 1}
          - {labels: '{alertname="TerseMixedVersions"}', value: 1}
