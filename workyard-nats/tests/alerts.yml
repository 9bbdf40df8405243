# Unit tests of the alert rules, for `promtool test rules`. Each stream is named for its case, and each test lists all
# that fire. So a stream that is not listed must not fire.
rule_files: [../alerts.yml]
evaluation_interval: 30s

tests:
  - name: one dead letter, and errors in storing them that last
    interval: 30s
    input_series:
      - { series: 'workyard_nats_dead_letters_total{stream="one"}', values: 0x20 1x60 }
      - { series: 'workyard_nats_dead_letters_total{stream="old"}', values: 7x80 }
      - { series: 'workyard_nats_dead_letter_errors_total{stream="full"}', values: 0+1x80 }
      - { series: 'workyard_nats_dead_letter_errors_total{stream="election"}', values: 0x10 3x70 }
    promql_expr_test:
      - expr: &firing 'count by (alertname, stream) (ALERTS{alertstate="firing"})'
        eval_time: 16m
        exp_samples:
          - { labels: '{alertname="WorkyardNatsDeadLetters", stream="one"}', value: 1 }
          - { labels: '{alertname="WorkyardNatsCannotStoreDeadLetters", stream="full"}', value: 1 }

  - name: many failures, but not a few
    interval: 30s
    input_series:
      - { series: 'workyard_nats_jobs_total{stream="many", outcome="succeeded"}', values: 0+80x40 }
      - { series: 'workyard_nats_jobs_total{stream="many", outcome="failed"}', values: 0+8x40 }
      - { series: 'workyard_nats_jobs_total{stream="many", outcome="overran"}', values: 0+8x40 }
      - { series: 'workyard_nats_jobs_total{stream="few", outcome="succeeded"}', values: 0+99x40 }
      - { series: 'workyard_nats_jobs_total{stream="few", outcome="failed"}', values: 0+1x40 }
      - { series: 'workyard_nats_jobs_total{stream="idle", outcome="failed"}', values: 9x40 }
    promql_expr_test:
      - expr: *firing
        eval_time: 12m
        exp_samples:
          - { labels: '{alertname="WorkyardNatsJobsFailing", stream="many"}', value: 1 }

  - name: a backlog that stands or grows, but not one that shrinks
    interval: 30s
    input_series:
      - { series: 'workyard_nats_backlog{stream="stands"}', values: 5x80 }
      - { series: 'workyard_nats_jobs_total{stream="stands", outcome="succeeded"}', values: 9x80 }
      - { series: 'workyard_nats_backlog{stream="grows"}', values: 0+5x80 }
      - { series: 'workyard_nats_jobs_total{stream="grows", outcome="succeeded"}', values: 0+9x80 }
      - { series: 'workyard_nats_backlog{stream="shrinks"}', values: 0 900-5x79 }
      - { series: 'workyard_nats_jobs_total{stream="shrinks", outcome="succeeded"}', values: 0+9x80 }
      - { series: 'workyard_nats_backlog{stream="idle"}', values: 0x80 }
      - { series: 'workyard_nats_jobs_total{stream="idle", outcome="succeeded"}', values: 9x80 }
    promql_expr_test:
      - expr: *firing
        eval_time: 35m
        exp_samples:
          - { labels: '{alertname="WorkyardNatsNoProgress", stream="stands"}', value: 1 }
          - { labels: '{alertname="WorkyardNatsBacklogGrowing", stream="grows"}', value: 1 }

  - name: a broker that stays away or silent, but not an election
    interval: 30s
    input_series:
      - { series: 'workyard_nats_connected{stream="away"}', values: 1 0x40 }
      - { series: 'workyard_nats_connected{stream="election"}', values: 1x12 0 0 1x26 }
      - { series: 'workyard_nats_pull_errors_total{stream="election"}', values: 0x12 2x28 }
      - { series: 'workyard_nats_unconfirmed_acks_total{stream="election"}', values: 0x12 9x28 }
      - { series: 'workyard_nats_pull_errors_total{stream="denied"}', values: 0x40 }
      - { series: 'workyard_nats_unconfirmed_acks_total{stream="denied"}', values: 0+4x40 }
    promql_expr_test:
      - expr: *firing
        eval_time: 7m
        exp_samples:
          - { labels: '{alertname="WorkyardNatsDisconnected", stream="away"}', value: 1 }
          - { labels: '{alertname="WorkyardNatsBrokerNotAnswering", stream="denied"}', value: 1 }
