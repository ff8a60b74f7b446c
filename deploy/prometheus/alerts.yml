# Every replica reports the same series for an experiment, so those are combined with max. The others add up.
# The label `job` tells one deployment from another.
groups:
  - name: stoprule-experiments
    rules:
      - alert: StopruleExperimentStalled
        # Quiet is expected while pulls wait out their window, and while an answer waits for the minimum duration.
        expr: |
          (
            max by (job, experiment) (
              rate(stoprule_experiment_pulls_total[5m])
              + rate(stoprule_experiment_observations_total[5m])
              + rate(stoprule_experiment_expired_total[5m])
            ) == 0
            and on (job, experiment) stoprule_experiment_info{state="running"}
          )
          unless on (job, experiment) (
            stoprule_experiment_pending > 0 and on (job, experiment) stoprule_experiment_info{missing!="none"}
          )
          unless on (job, experiment) stoprule_experiment_progress == 1
        for: 1h
        labels:
          severity: warning
        annotations:
          summary: '{{ $labels.experiment }} has had no pull and no reward for an hour.'
          description: Check its callers. If it waits for one lost pull, its status page names that pull.

      - alert: StopruleManyExpiries
        # Where a missing reward counts as a number, expiry is how most pulls are meant to end.
        expr: |
          max by (job, experiment) (
            (increase(stoprule_experiment_expired_total[30m]) >= 20)
            / (increase(stoprule_experiment_expired_total[30m]) + increase(stoprule_experiment_observations_total[30m]))
          ) > 0.1
          and on (job, experiment) stoprule_experiment_info{state!="finished", missing!="number"}
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: '{{ $value | humanizePercentage }} of the pulls of {{ $labels.experiment }} expire with no reward.'
          description: Rewards are being lost, or the window is too short.

      - alert: StopruleManyLateRewards
        expr: |
          max by (job, experiment) (
            (increase(stoprule_experiment_late_total[30m]) >= 20)
            / (increase(stoprule_experiment_late_total[30m]) + increase(stoprule_experiment_observations_total[30m]))
          ) > 0.1
          and on (job, experiment) stoprule_experiment_info{state!="finished"}
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: '{{ $value | humanizePercentage }} of the rewards of {{ $labels.experiment }} come too late to count.'
          description: If the pipeline of rewards is behind, hold expiry until it has caught up.

      - alert: StopruleSampleRatioMismatch
        # The alarm stays on. It is reported until the experiment ends, and for an hour in any case.
        expr: |
          max by (job, experiment) (stoprule_experiment_sample_ratio_alarm) == 1
          unless on (job, experiment) (
            stoprule_experiment_info{state="finished"} and on (job, experiment)
            stoprule_experiment_sample_ratio_alarm offset 1h == 1
          )
        labels:
          severity: critical
        annotations:
          summary: The counts of the arms of {{ $labels.experiment }} do not fit their weights.
          description: Exposures or rewards go missing by arm, which biases the answer.

      - alert: StopruleCriticalWarning
        expr: |
          max by (job, experiment, code) (stoprule_experiment_warning{severity="critical", code!="sample_ratio_mismatch"})
          unless on (job, experiment, code) (
            stoprule_experiment_warning offset 1h and on (job, experiment) stoprule_experiment_info{state="finished"}
          )
        labels:
          severity: critical
        annotations:
          summary: The data of {{ $labels.experiment }} breaks an assumption ({{ $labels.code }}).
          description: An answer may be false. The experiment's status says what was found, and what to do.

      - alert: StopruleWarning
        expr: |
          max by (job, experiment, code) (stoprule_experiment_warning{severity="warning"})
          unless on (job, experiment) stoprule_experiment_info{state="finished"}
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: The experiment {{ $labels.experiment }} needs a look ({{ $labels.code }}).
          description: Its status says what was found, and what to do.

      - alert: StopruleExperimentsLeftOut
        expr: min by (job) (stoprule_experiments_left_out{state="running"}) > 0
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: '{{ $value }} running experiments have no series, so no alert covers them.'
          description: Raise the server's cap on series. If it is not reached, its status page shows which are unreadable.

  - name: stoprule-service
    rules:
      - alert: StopruleDown
        # A target that service discovery has dropped has no `up`, so a job that had a replica in the last day counts.
        expr: |
          count by (job) (last_over_time(stoprule_queue_depth[1d])) unless on (job) (up == 1 and stoprule_queue_depth)
          or max by (job) (up{job="stoprule"}) == 0
        for: 2m
        labels:
          severity: critical
        annotations:
          summary: No replica of {{ $labels.job }} answers a scrape.
          description: Rewards cannot arrive meanwhile. Start it with --hold-expiry, so that their pulls wait for them.

      - alert: StopruleStoreErrors
        # A store that hangs fails no transaction, but the scrape cannot read it.
        expr: |
          max by (job, instance) (
            increase(stoprule_store_errors_total[5m]) > 0 or max_over_time(stoprule_store_read[1m]) == 0
          )
        for: 1m
        labels:
          severity: critical
        annotations:
          summary: The store of {{ $labels.instance }} is failing.
          description: Calls are refused until it recovers. The server's log has the cause.

      - alert: StopruleWebhookUndelivered
        # Every replica that names a receiver reports the same outbox.
        expr: max by (job, receiver) (stoprule_webhook_oldest_seconds) > 900
        labels:
          severity: warning
        annotations:
          summary: A webhook to {{ $labels.receiver }} has waited for over 15 minutes.
          description: It is tried for a week. The server's log has the cause, under "webhook failed".

      - alert: StopruleWebhookDropped
        expr: sum by (job, receiver) (increase(stoprule_webhook_attempts_total{outcome="dropped"}[1h])) > 0
        labels:
          severity: warning
        annotations:
          summary: A webhook to {{ $labels.receiver }} was dropped.
          description: The receiver has answered 410 Gone, or has failed for a week. The server's log says which.

      - alert: StopruleSlowCalls
        # A watch lasts as long as its caller likes, and a plan is seconds of simulation.
        expr: |
          histogram_quantile(0.99, sum by (job, grpc_method, le) (rate(
            grpc_server_handling_seconds_bucket{grpc_service="stoprule.v1.ExperimentService", grpc_type="unary"}[5m]
          ))) > 0.5
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: One call of {{ $labels.grpc_method }} in a hundred takes over half a second.
          description: If commits are slow too, look at the store. If the queue is deep, the server is short of CPU.
