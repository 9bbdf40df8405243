# Unit tests of the alert rules, for `promtool test rules`. Each workload is named for its case, and each test
# lists all that fire. So a workload that is not listed must not fire.
rule_files: [../docs/alerts.yml]
evaluation_interval: 30s

tests:
  - name: work that is lost for minutes, but not in one burst
    interval: 30s
    input_series:
      - { series: 'workyard_tasks_rejected_total{workload="rejects"}', values: 0+1x40 }
      - { series: 'workyard_tasks_discarded_total{workload="rejects"}', values: 0x40 }
      - { series: 'workyard_tasks_expired_total{workload="rejects"}', values: 0x40 }
      - { series: 'workyard_tasks_rejected_total{workload="discards"}', values: 0x40 }
      - { series: 'workyard_tasks_discarded_total{workload="discards"}', values: 0+1x40 }
      - { series: 'workyard_tasks_expired_total{workload="discards"}', values: 0x40 }
      - { series: 'workyard_tasks_rejected_total{workload="expires"}', values: 0x40 }
      - { series: 'workyard_tasks_discarded_total{workload="expires"}', values: 0x40 }
      - { series: 'workyard_tasks_expired_total{workload="expires"}', values: 0+1x40 }
      - { series: 'workyard_tasks_rejected_total{workload="burst"}', values: 0 900x39 }
      - { series: 'workyard_tasks_discarded_total{workload="burst"}', values: 0x40 }
      - { series: 'workyard_tasks_expired_total{workload="burst"}', values: 0x40 }
    promql_expr_test:
      - { expr: &firing 'count by (alertname, workload) (ALERTS{alertstate="firing"})', eval_time: 2m }
      - expr: *firing
        eval_time: 6m
        exp_samples:
          - { labels: '{alertname="WorkyardLosingWork", workload="rejects"}', value: 1 }
          - { labels: '{alertname="WorkyardLosingWork", workload="discards"}', value: 1 }
          - { labels: '{alertname="WorkyardLosingWork", workload="expires"}', value: 1 }

  - name: work that is lost every few minutes, but not once
    interval: 1m
    input_series:
      - { series: 'workyard_tasks_rejected_total{workload="every-5m"}', values: 0x30 }
      - { series: 'workyard_tasks_discarded_total{workload="every-5m"}', values: 0 1000x4 2000x4 3000x4 4000x4 5000x4 }
      - { series: 'workyard_tasks_expired_total{workload="every-5m"}', values: 0x30 }
      - { series: 'workyard_tasks_rejected_total{workload="every-15m"}', values: 0 1000x14 2000x14 }
      - { series: 'workyard_tasks_discarded_total{workload="every-15m"}', values: 0x30 }
      - { series: 'workyard_tasks_expired_total{workload="every-15m"}', values: 0x30 }
      - { series: 'workyard_tasks_rejected_total{workload="once"}', values: 0x30 }
      - { series: 'workyard_tasks_discarded_total{workload="once"}', values: 0x30 }
      - { series: 'workyard_tasks_expired_total{workload="once"}', values: 0 500 1000x28 }
    promql_expr_test:
      - { expr: *firing, eval_time: 16m }
      - expr: *firing
        eval_time: 22m
        exp_samples:
          - { labels: '{alertname="WorkyardLosingWorkRepeatedly", workload="every-5m"}', value: 1 }
          - { labels: '{alertname="WorkyardLosingWorkRepeatedly", workload="every-15m"}', value: 1 }

  - name: callers that wait or run tasks, but not now and then
    interval: 30s
    input_series:
      - { series: 'workyard_waiters{workload="blocks"}', values: 2x40 }
      - { series: 'workyard_tasks_caller_ran_total{workload="blocks"}', values: 0x40 }
      - { series: 'workyard_waiters{workload="runs"}', values: 0x40 }
      - { series: 'workyard_tasks_caller_ran_total{workload="runs"}', values: 0+5x40 }
      - { series: 'workyard_waiters{workload="recovers"}', values: 2x10 0 2x28 }
      - { series: 'workyard_tasks_caller_ran_total{workload="recovers"}', values: 7x40 }
    promql_expr_test:
      - { expr: *firing, eval_time: 9m }
      - expr: *firing
        eval_time: 12m
        exp_samples:
          - { labels: '{alertname="WorkyardHoldingUpCallers", workload="blocks"}', value: 1 }
          - { labels: '{alertname="WorkyardHoldingUpCallers", workload="runs"}', value: 1 }

  - name: a queue that stays nearly full, but not one without slots or without a bound
    interval: 30s
    input_series:
      - { series: 'workyard_tasks_queued{workload="full"}', values: 90x40 }
      - { series: 'workyard_queue_capacity{workload="full"}', values: 100x40 }
      - { series: 'workyard_tasks_queued{workload="half"}', values: 50x40 }
      - { series: 'workyard_queue_capacity{workload="half"}', values: 100x40 }
      - { series: 'workyard_tasks_queued{workload="hand-off"}', values: 1x40 }
      - { series: 'workyard_queue_capacity{workload="hand-off"}', values: 0x40 }
      - { series: 'workyard_tasks_queued{workload="unbounded"}', values: 1000000x40 }
      - { series: 'workyard_queue_capacity{workload="unbounded"}', values: 4294967295x40 }
    promql_expr_test:
      - { expr: *firing, eval_time: 9m }
      - expr: *firing
        eval_time: 12m
        exp_samples: [{ labels: '{alertname="WorkyardQueueNearlyFull", workload="full"}', value: 1 }]

  - name: long waits for one task in ten, but not for one in a thousand, nor waits just below the threshold
    interval: 30s
    input_series:
      - { series: 'workyard_task_wait_seconds_bucket{workload="slow", le="0.01"}', values: 0+900x40 }
      - { series: 'workyard_task_wait_seconds_bucket{workload="slow", le="0.1"}', values: 0+1000x40 }
      - { series: 'workyard_task_wait_seconds_bucket{workload="slow", le="+Inf"}', values: 0+1000x40 }
      - { series: 'workyard_task_wait_seconds_bucket{workload="quick", le="0.01"}', values: 0+999x40 }
      - { series: 'workyard_task_wait_seconds_bucket{workload="quick", le="0.1"}', values: 0+1000x40 }
      - { series: 'workyard_task_wait_seconds_bucket{workload="quick", le="+Inf"}', values: 0+1000x40 }
      - { series: 'workyard_task_wait_seconds_bucket{workload="near", le="0.025"}', values: 0x40 }
      - { series: 'workyard_task_wait_seconds_bucket{workload="near", le="0.05"}', values: 0+1000x40 }
      - { series: 'workyard_task_wait_seconds_bucket{workload="near", le="0.1"}', values: 0+1000x40 }
      - { series: 'workyard_task_wait_seconds_bucket{workload="near", le="+Inf"}', values: 0+1000x40 }
      - { series: 'workyard_task_wait_seconds_bucket{workload="idle", le="0.1"}', values: 0x40 }
      - { series: 'workyard_task_wait_seconds_bucket{workload="idle", le="+Inf"}', values: 5x40 }
    promql_expr_test:
      - { expr: *firing, eval_time: 9m }
      - expr: *firing
        eval_time: 12m
        exp_samples: [{ labels: '{alertname="WorkyardSlowToStart", workload="slow"}', value: 1 }]

  - name: a backlog that does not move, but not a busy or an idle workload
    interval: 30s
    input_series:
      - { series: 'workyard_tasks_queued{workload="stalled"}', values: 3x40 }
      - { series: 'workyard_tasks_completed_total{workload="stalled"}', values: 8x40 }
      - { series: 'workyard_tasks_queued{workload="busy"}', values: 3x40 }
      - { series: 'workyard_tasks_completed_total{workload="busy"}', values: 0+1x40 }
      - { series: 'workyard_tasks_queued{workload="idle"}', values: 0x40 }
      - { series: 'workyard_tasks_completed_total{workload="idle"}', values: 8x40 }
    promql_expr_test:
      - { expr: *firing, eval_time: 2m }
      - expr: *firing
        eval_time: 5m
        exp_samples: [{ labels: '{alertname="WorkyardNoProgress", workload="stalled"}', value: 1 }]

  - name: a task that stays stuck, but not one that ends
    interval: 30s
    input_series:
      - { series: 'workyard_tasks_stuck{pool="api", workload="stays"}', values: 1x10 }
      - { series: 'workyard_tasks_stuck{pool="api", workload="ends"}', values: 1 1 0x8 }
    alert_rule_test:
      - { alertname: WorkyardTaskStuck, eval_time: 30s }
      - alertname: WorkyardTaskStuck
        eval_time: 1m
        exp_alerts:
          - exp_labels: { severity: warning, pool: api, workload: stays }
            exp_annotations:
              summary: api/stays has a stuck task
              description: The log or the list of running tasks says which.

  - name: many overruns, but not a few
    interval: 30s
    input_series:
      - { series: 'workyard_tasks_overran_total{workload="many"}', values: 0+10x40 }
      - { series: 'workyard_tasks_completed_total{workload="many"}', values: 0+100x40 }
      - { series: 'workyard_tasks_overran_total{workload="few"}', values: 0+1x40 }
      - { series: 'workyard_tasks_completed_total{workload="few"}', values: 0+100x40 }
      - { series: 'workyard_tasks_overran_total{workload="idle"}', values: 5x40 }
      - { series: 'workyard_tasks_completed_total{workload="idle"}', values: 5x40 }
    promql_expr_test:
      - { expr: *firing, eval_time: 9m }
      - expr: *firing
        eval_time: 12m
        exp_samples: [{ labels: '{alertname="WorkyardTasksOverrun", workload="many"}', value: 1 }]

  - name: one panic for ten minutes, but not a restart
    interval: 30s
    input_series:
      - { series: 'workyard_tasks_panicked_total{workload="pool"}', values: 0 0 1x38 }
      - { series: 'workyard_tasks_caller_panicked_total{workload="pool"}', values: 0x40 }
      - { series: 'workyard_tasks_panicked_total{workload="caller"}', values: 0x40 }
      - { series: 'workyard_tasks_caller_panicked_total{workload="caller"}', values: 0 0 1x38 }
      - { series: 'workyard_tasks_panicked_total{workload="restarts"}', values: 4 4 0x38 }
      - { series: 'workyard_tasks_caller_panicked_total{workload="restarts"}', values: 0x40 }
    promql_expr_test:
      - expr: *firing
        eval_time: 2m
        exp_samples:
          - { labels: '{alertname="WorkyardTaskPanicked", workload="pool"}', value: 1 }
          - { labels: '{alertname="WorkyardTaskPanicked", workload="caller"}', value: 1 }
      - { expr: *firing, eval_time: 12m }
