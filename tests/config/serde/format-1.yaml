# Version 1 of the config format. Users have files like this one, so never edit it: add another.

pool:
  core_threads: 4
  max_threads: 16
  keep_alive: 1m 30s
  core_timeout: true
  queue_capacity: 1000
  growth: threads-first
  rejection_policy: block 250ms

endless:
  core_threads: 2
  max_threads: 2
  keep_alive: never
  core_timeout: false
  queue_capacity: unbounded
  growth: queue-first
  rejection_policy: block never

db:
  max_concurrency: 4
  queue_capacity: 0
  priority: low
  rejection_policy: discard-oldest

web:
  max_concurrency: unbounded
  queue_capacity: unbounded
  priority: high
  rejection_policy: caller-runs
