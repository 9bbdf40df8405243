# Prometheus alert rules for a pool that is built with `.metrics()`. They assume a scrape at least every 30 s.
#
# A queue that is not empty is no reason for an alert: absorbing bursts is its job.
groups:
  - name: workyard
    rules:
      - alert: WorkyardLosingWork
        expr: |
          rate(workyard_tasks_rejected_total[2m])
          + rate(workyard_tasks_discarded_total[2m])
          + rate(workyard_tasks_expired_total[2m]) > 0
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.pool }}/{{ $labels.workload }} keeps refusing or dropping tasks"
          description: The rejected_for counters say why. Add capacity, or slow the source.

      # Bursts up to 15 minutes apart keep this true. A single burst leaves the window before it fires.
      - alert: WorkyardLosingWorkRepeatedly
        expr: |
          rate(workyard_tasks_rejected_total[16m])
          + rate(workyard_tasks_discarded_total[16m])
          + rate(workyard_tasks_expired_total[16m]) > 0
        for: 20m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.pool }}/{{ $labels.workload }} refuses or drops tasks again and again"
          description: Look for a periodic burst. Spread it out, or give it a longer queue.

      - alert: WorkyardHoldingUpCallers
        expr: workyard_waiters > 0 or rate(workyard_tasks_caller_ran_total[2m]) > 0
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.pool }}/{{ $labels.workload }} has callers wait for a place, or run tasks themselves"
          description: Add capacity, or slow the source. If nothing is queued, look for permits that are never used.

      - alert: WorkyardQueueNearlyFull
        expr: workyard_tasks_queued / (workyard_queue_capacity > 0) > 0.8
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.pool }}/{{ $labels.workload }} has no room left for a burst"
          description: Add threads, or slow the source. A longer queue would only add delay.

      # Set the threshold to half of your deadline. The exporter must have a bucket that ends exactly there, and one
      # above it. Within a bucket the quantile is a guess, which would fire on shorter waits.
      - alert: WorkyardSlowToStart
        expr: histogram_quantile(0.99, rate(workyard_task_wait_seconds_bucket[5m])) > 0.05
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.pool }}/{{ $labels.workload }} keeps tasks waiting for long"
          description: Overload is near. Compare the rate and the run time with your sizing.

      # Lengthen the times for a workload whose tasks take minutes.
      - alert: WorkyardNoProgress
        expr: workyard_tasks_queued > 0 and rate(workyard_tasks_completed_total[2m]) == 0
        for: 3m
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.pool }}/{{ $labels.workload }} has queued tasks and completes none"
          description: Threads are stuck, or higher priorities take them all. List the running tasks.

      # The pool must be built with `on_stuck`.
      - alert: WorkyardTaskStuck
        expr: workyard_tasks_stuck > 0
        for: 1m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.pool }}/{{ $labels.workload }} has a stuck task"
          description: The log or the list of running tasks says which.

      - alert: WorkyardTasksOverrun
        expr: rate(workyard_tasks_overran_total[5m]) / rate(workyard_tasks_completed_total[5m]) > 0.05
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.pool }}/{{ $labels.workload }} has over 5% of its tasks pass their run deadline"
          description: Look for a slow dependency, or a shortage of CPU.

      - alert: WorkyardTaskPanicked
        expr: increase(workyard_tasks_panicked_total[10m]) + increase(workyard_tasks_caller_panicked_total[10m]) > 0
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.pool }}/{{ $labels.workload }} had a task panic"
          description: That is a bug. Read the log, or add an on_panic hook.
