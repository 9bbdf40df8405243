# Prometheus alert rules for workers that are built with `.metrics()`. They assume a scrape at least every 30 s.
#
# A backlog is no reason for an alert while it shrinks: holding one is the broker's job.
groups:
  - name: workyard-nats
    rules:
      - alert: WorkyardNatsDeadLetters
        expr: sum by (stream, consumer) (increase(workyard_nats_dead_letters_total[10m])) > 0
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.stream }}/{{ $labels.consumer }} has given up jobs"
          description: List the dead letters, mend the cause, and put them back.

      - alert: WorkyardNatsCannotStoreDeadLetters
        expr: sum by (stream, consumer) (increase(workyard_nats_dead_letter_errors_total[5m])) > 0
        for: 10m
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.stream }}/{{ $labels.consumer }} keeps running jobs that it cannot give up"
          description: The log says why. Look for a full or missing stream, or a job that is too large.

      - alert: WorkyardNatsJobsFailing
        expr: |
          sum by (stream, consumer) (rate(workyard_nats_jobs_total{outcome=~"failed|overran|crashed"}[5m]))
          / sum by (stream, consumer) (rate(workyard_nats_jobs_total[5m])) > 0.1
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.stream }}/{{ $labels.consumer }} has over 10% of its runs fail"
          description: The log has each reason. Look for a dependency that is down.

      # Lengthen the times for a queue whose jobs take minutes.
      - alert: WorkyardNatsNoProgress
        expr: |
          max by (stream, consumer) (workyard_nats_backlog) > 0 and
          sum by (stream, consumer) (rate(workyard_nats_jobs_total{outcome=~"succeeded|failed"}[2m])) == 0
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.stream }}/{{ $labels.consumer }} has a backlog and ends no job"
          description: Handlers are stuck, or the consumer is paused or at its max_ack_pending.

      - alert: WorkyardNatsBacklogGrowing
        expr: max by (stream, consumer) (delta(workyard_nats_backlog[10m])) > 0
        for: 30m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.stream }}/{{ $labels.consumer }} has been falling behind for half an hour"
          description: Add workers, or slow the source.

      - alert: WorkyardNatsDisconnected
        expr: workyard_nats_connected == 0
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: "A worker of {{ $labels.stream }}/{{ $labels.consumer }} has no connection"
          description: Its jobs go to other workers. Check the servers and the network.

      - alert: WorkyardNatsBrokerNotAnswering
        expr: rate(workyard_nats_pull_errors_total[2m]) + rate(workyard_nats_unconfirmed_acks_total[2m]) > 0
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: "A worker of {{ $labels.stream }}/{{ $labels.consumer }} gets no answer to pulls or acknowledgements"
          description: The log names the subject. Check the user's permissions, and the cluster's leaders.
