# Version 3 of the config format. Users have files like this one, so never edit it: add another.

core_threads: 4
max_threads: 16
queue_capacity: 1000
growth: adaptive
rejection_policy: block 250ms
max_wait: 40ms
priority: high
shares: 200
reserved_threads: 2
max_concurrency_per_tenant: 8

tenants:
  acme:
    shares: 400

workloads:
  db:
    max_concurrency: 4
    reserved_threads: 1
    max_concurrency_per_tenant: 2
    tenants:
      acme:
        shares: 900
        max_concurrency: unbounded
      café.example:
        max_concurrency: 1
  reports:
    queue_capacity: 0
    priority: low
    rejection_policy: abort
    max_wait: never
