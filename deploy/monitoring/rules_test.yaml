# promtool test rules rules_test.yaml
rule_files: [rules.yaml]
evaluation_interval: 1m
tests:
  - name: a busy, healthy farm raises nothing, and two gateways do not double its backlog
    interval: 1m
    input_series:
      - {series: 'hintfarm_redis_up{instance="a"}', values: 1x40}
      - {series: 'hintfarm_workers{instance="a",compiler="3.14.0"}', values: 2x40}
      - {series: 'hintfarm_jobs_running{instance="a",compiler="3.14.0"}', values: 4x40}
      - {series: 'hintfarm_jobs_running{instance="b",compiler="3.14.0"}', values: 4x40}
      - {series: 'hintfarm_jobs_running{instance="a",compiler="3.13.0"}', values: 0x40}
      - {series: 'hintfarm_queue_depth{instance="a",compiler="3.14.0",priority="batch"}', values: 100x40}
      - {series: 'hintfarm_queue_depth{instance="b",compiler="3.14.0",priority="batch"}', values: 100x40}
      - {series: 'hintfarm_queue_depth{instance="a",compiler="3.14.0",priority="interactive"}', values: 1x40}
      - {series: 'hintfarm_steps_run_total{kind="kernel"}', values: 0+60x40}
      - {series: 'hintfarm_queue_wait_seconds_bucket{priority="interactive",le="1"}', values: 0+9x40}
      - {series: 'hintfarm_queue_wait_seconds_bucket{priority="interactive",le="+Inf"}', values: 0+9x40}
      - {series: 'hintfarm_queue_wait_seconds_bucket{priority="batch",le="1"}', values: 0x40}
      - {series: 'hintfarm_queue_wait_seconds_bucket{priority="batch",le="300"}', values: 0+50x40}
      - {series: 'hintfarm_queue_wait_seconds_bucket{priority="batch",le="+Inf"}', values: 0+50x40}
      - {series: 'hintfarm_failures_total{kind="parse"}', values: 0+5x40}
      - {series: 'hintfarm_failures_total{kind="internal"}', values: 2x40}
      - {series: 'hintfarm_refusals_total{code="INVALID_ARGUMENT"}', values: 0+5x40}
      - {series: 'hintfarm_job_events_total{event="joined"}', values: 0+5x40}
      - {series: hintfarm_warnings, values: 0x40}
    promql_expr_test:
      - {expr: ALERTS, eval_time: 40m, exp_samples: []}
      - expr: hintfarm:backlog
        eval_time: 40m
        exp_samples:
          - {labels: 'hintfarm:backlog{iree="3.14"}', value: 105}
          - {labels: 'hintfarm:backlog{iree="3.13"}', value: 0}

  - name: nothing is scraped
    alert_rule_test:
      - {alertname: HintfarmNoGateway, eval_time: 1m, exp_alerts: []}
      - alertname: HintfarmNoGateway
        eval_time: 3m
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations: {summary: No gateway answers Prometheus.}

  - name: Redis is down, which does not also count as having no worker
    interval: 1m
    input_series:
      - {series: hintfarm_redis_up, values: 0x5}
    alert_rule_test:
      - {alertname: HintfarmNoWorker, eval_time: 5m, exp_alerts: []}
      - alertname: HintfarmRedisDown
        eval_time: 5m
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations: {summary: A gateway cannot reach Redis. Its callers wait and retry.}

  - name: the last worker leaves a queue behind
    interval: 1m
    input_series:
      - {series: hintfarm_redis_up, values: 1x30}
      - {series: 'hintfarm_workers{compiler="3.13.0"}', values: 1 1 0x28}
      - {series: 'hintfarm_queue_depth{compiler="3.13.0",priority="batch"}', values: 7x30}
      - {series: 'hintfarm_steps_run_total{kind="kernel"}', values: 1 2 3x28}
    alert_rule_test:
      - alertname: HintfarmNoWorker
        eval_time: 5m
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations: {summary: The farm has no worker.}
      - {alertname: HintfarmQueueStalled, eval_time: 15m, exp_alerts: []}
      - alertname: HintfarmQueueStalled
        eval_time: 25m
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations: {summary: "Jobs wait, and no step has ended for 10 minutes or more."}

  - name: the farm is overloaded
    interval: 1m
    input_series:
      - {series: 'hintfarm_queue_wait_seconds_bucket{priority="interactive",le="10"}', values: 0+1x30}
      - {series: 'hintfarm_queue_wait_seconds_bucket{priority="interactive",le="30"}', values: 0+9x30}
      - {series: 'hintfarm_queue_wait_seconds_bucket{priority="interactive",le="+Inf"}', values: 0+9x30}
      - {series: 'hintfarm_refusals_total{code="RESOURCE_EXHAUSTED"}', values: 0+5x30}
      - {series: 'hintfarm_job_events_total{event="redone"}', values: 0+1x30}
    alert_rule_test:
      - alertname: HintfarmCallersWait
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations: {summary: Interactive jobs wait over 10 s for a worker. Add workers.}
      - alertname: HintfarmRefusesWork
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations: {summary: The queue or a tenant's quota has been full for 15 minutes.}
      - alertname: HintfarmCacheTooSmall
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations: {summary: Redis evicts blobs between the steps of one job. Raise its maxmemory.}

  - name: one lost job is enough
    interval: 1m
    input_series:
      - {series: 'hintfarm_failures_total{kind="worker_lost"}', values: 0x9 1x40}
    alert_rule_test:
      - alertname: HintfarmOwnFailures
        eval_time: 12m
        exp_alerts:
          - exp_labels: {severity: warning, kind: worker_lost}
            exp_annotations: {summary: Compiles fail with worker_lost. Read the workers' logs.}
      - {alertname: HintfarmOwnFailures, eval_time: 40m, exp_alerts: []}

  - name: Redis may evict jobs
    interval: 1m
    input_series:
      - {series: hintfarm_warnings, values: 1x20}
    alert_rule_test:
      - alertname: HintfarmUnsafeSettings
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations: {summary: A setting puts jobs or callers at risk. `hintfarm status` names it.}

  - name: a worker's disk is full
    interval: 1m
    input_series:
      - {series: hintfarm_workers_unfit, values: 1x5}
    alert_rule_test:
      - alertname: HintfarmWorkerUnfit
        eval_time: 3m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations: {summary: A worker takes no jobs. `hintfarm status` says why.}
