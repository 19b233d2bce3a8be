# The farm's metrics are in Redis, so every gateway exports the same values: take the `max` over gateways,
# never the sum. Only hintfarm_redis_up and hintfarm_refusals_total are a gateway's own.
groups:
  - name: hintfarm
    rules:
      # Jobs that are queued or running, by compiler release. The workers' autoscaler follows it.
      - record: hintfarm:backlog
        expr: |
          sum by (namespace, iree) (label_replace(
            max by (namespace, compiler, priority) (hintfarm_queue_depth)
              or max by (namespace, compiler) (hintfarm_jobs_running),
            "iree", "$1", "compiler", "([0-9]+[.][0-9]+).*"
          ))

      - alert: HintfarmNoGateway
        expr: absent(hintfarm_redis_up)
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: No gateway answers Prometheus.

      - alert: HintfarmRedisDown
        expr: min by (namespace) (hintfarm_redis_up) == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: A gateway cannot reach Redis. Its callers wait and retry.

      - alert: HintfarmNoWorker
        expr: max by (namespace) (hintfarm_redis_up) == 1 unless on (namespace) hintfarm_workers > 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: The farm has no worker.

      - alert: HintfarmWorkerUnfit
        expr: max by (namespace) (hintfarm_workers_unfit) > 0
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: A worker takes no jobs. `hintfarm status` says why.

      - alert: HintfarmQueueStalled
        expr: |
          max by (namespace) (hintfarm_queue_depth) > 0
            unless on (namespace) rate(hintfarm_steps_run_total[10m]) > 0
        for: 10m
        labels: {severity: critical}
        annotations:
          summary: Jobs wait, and no step has ended for 10 minutes or more.

      - alert: HintfarmCallersWait
        expr: |
          histogram_quantile(0.95, max by (namespace, le) (
            rate(hintfarm_queue_wait_seconds_bucket{priority="interactive"}[5m])
          )) > 10
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Interactive jobs wait over 10 s for a worker. Add workers.

      # A source that does not compile, crashes the compiler or passes a limit is the caller's to fix.
      - alert: HintfarmOwnFailures
        expr: max by (namespace, kind) (increase(hintfarm_failures_total{kind=~"internal|worker_lost"}[15m])) > 0
        labels: {severity: warning}
        annotations:
          summary: Compiles fail with {{ $labels.kind }}. Read the workers' logs.

      - alert: HintfarmRefusesWork
        expr: sum by (namespace) (rate(hintfarm_refusals_total{code="RESOURCE_EXHAUSTED"}[5m])) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: The queue or a tenant's quota has been full for 15 minutes.

      - alert: HintfarmCacheTooSmall
        expr: max by (namespace) (increase(hintfarm_job_events_total{event="redone"}[30m])) > 3
        labels: {severity: warning}
        annotations:
          summary: Redis evicts blobs between the steps of one job. Raise its maxmemory.

      - alert: HintfarmUnsafeSettings
        expr: max by (namespace) (hintfarm_warnings) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: A setting puts jobs or callers at risk. `hintfarm status` names it.
