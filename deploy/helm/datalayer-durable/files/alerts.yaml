# A Prometheus rule file. The chart renders it as a PrometheusRule when metrics.alerts is set.
groups:
  - name: datalayer-durable
    rules:
      - alert: DurableQueueWaiting
        expr: histogram_quantile(0.95, sum by (queue, le) (rate(durable_queue_wait_seconds_bucket[5m]))) > 60
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: Runs wait over a minute on the queue {{ $labels.queue }}.
          description: Work arrives faster than this queue's workers take it. Give its Deployment more slots or replicas.

      - alert: DurableStepSlow
        expr: |
          histogram_quantile(0.95, sum by (workflow, step, le) (rate(durable_step_duration_seconds_bucket[15m])))
            > 5 * histogram_quantile(0.5, sum by (workflow, step, le) (rate(durable_step_duration_seconds_bucket[7d])))
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: The step {{ $labels.step }} of {{ $labels.workflow }} takes five times its median of the week.
          description: Look at the service that this step calls.

      - alert: DurableRecovering
        expr: sum by (workflow) (increase(durable_recoveries_total[15m])) > 3
        labels: { severity: warning }
        annotations:
          summary: Runs of {{ $labels.workflow }} keep losing their worker.
          description: They were resumed. Find out why pods die; a graceful rollout is not counted.

      - alert: DurableRunsFailing
        expr: sum(increase(durable_runs_total{status="failed"}[1h])) / sum(increase(durable_runs_total[1h])) > 0.2
        labels: { severity: critical }
        annotations:
          summary: Over a fifth of the runs that ended in the last hour failed.
          description: The metric durable_steps_total, with the outcome failed, says at which step.

      # A stalled run has not ended, so DurableRunsFailing never counts it.
      - alert: DurableRunsStalled
        expr: max by (workflow) (datalayer_durable_stalled) > 0
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: Runs of {{ $labels.workflow }} are stalled.
          description: They can't go on until they are repaired. `datalayer-durable list --stalled` shows them, and `describe` says why.

      - alert: DurableNoRuns
        expr: sum(increase(durable_runs_total[6h])) == 0 and sum(datalayer_durable_backlog) > 0
        for: 10m
        labels: { severity: critical }
        annotations:
          summary: Runs are queued, and none has ended for six hours.
          description: Workers are not taking work. `datalayer-durable operations` shows which queue has none.

      # A launch is one call to Runtimes, which is given up on after 30 seconds.
      - alert: SandboxLaunchSlow
        expr: |
          histogram_quantile(0.95, sum by (le) (rate(durable_step_duration_seconds_bucket{workflow="SandboxWorkflow", step="launch"}[10m]))) > 25
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: Launches of sandboxes are close to timing out.
          description: Runtimes' spans under the step durable.step.launch say whether it or its provider is slow.
