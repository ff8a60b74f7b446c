# promtool test rules deploy/prometheus/alerts.test.yml
# In each test, the experiment "bad" or the replica "a" should raise the alert, and nothing else.
rule_files: [alerts.yml]
evaluation_interval: 1m
tests:
  - name: a stall is one alert for two replicas, and waiting by design is none
    interval: 1m
    input_series:
      - {series: 'stoprule_experiment_pulls_total{job="s", instance="a", experiment="bad"}', values: 5x90}
      - {series: 'stoprule_experiment_observations_total{job="s", instance="a", experiment="bad"}', values: 0x90}
      - {series: 'stoprule_experiment_expired_total{job="s", instance="a", experiment="bad"}', values: 0x90}
      - {series: 'stoprule_experiment_info{job="s", instance="a", experiment="bad", state="running", missing="none"}', values: 1x90}
      - {series: 'stoprule_experiment_pending{job="s", instance="a", experiment="bad"}', values: 5x90}
      - {series: 'stoprule_experiment_pulls_total{job="s", instance="b", experiment="bad"}', values: 5x90}
      - {series: 'stoprule_experiment_observations_total{job="s", instance="b", experiment="bad"}', values: 0x90}
      - {series: 'stoprule_experiment_expired_total{job="s", instance="b", experiment="bad"}', values: 0x90}
      - {series: 'stoprule_experiment_info{job="s", instance="b", experiment="bad", state="running", missing="none"}', values: 1x90}
      - {series: 'stoprule_experiment_pending{job="s", instance="b", experiment="bad"}', values: 5x90}
      - {series: 'stoprule_experiment_pulls_total{job="s", instance="a", experiment="busy"}', values: 0+5x90}
      - {series: 'stoprule_experiment_observations_total{job="s", instance="a", experiment="busy"}', values: 0x90}
      - {series: 'stoprule_experiment_expired_total{job="s", instance="a", experiment="busy"}', values: 0x90}
      - {series: 'stoprule_experiment_info{job="s", instance="a", experiment="busy", state="running", missing="none"}', values: 1x90}
      - {series: 'stoprule_experiment_pulls_total{job="s", instance="a", experiment="paused"}', values: 5x90}
      - {series: 'stoprule_experiment_observations_total{job="s", instance="a", experiment="paused"}', values: 0x90}
      - {series: 'stoprule_experiment_expired_total{job="s", instance="a", experiment="paused"}', values: 0x90}
      - {series: 'stoprule_experiment_info{job="s", instance="a", experiment="paused", state="paused", missing="none"}', values: 1x90}
      - {series: 'stoprule_experiment_pulls_total{job="s", instance="a", experiment="windowed"}', values: 5x90}
      - {series: 'stoprule_experiment_observations_total{job="s", instance="a", experiment="windowed"}', values: 0x90}
      - {series: 'stoprule_experiment_expired_total{job="s", instance="a", experiment="windowed"}', values: 0x90}
      - {series: 'stoprule_experiment_info{job="s", instance="a", experiment="windowed", state="running", missing="number"}', values: 1x90}
      - {series: 'stoprule_experiment_pending{job="s", instance="a", experiment="windowed"}', values: 5x90}
      - {series: 'stoprule_experiment_pulls_total{job="s", instance="a", experiment="answered"}', values: 5x90}
      - {series: 'stoprule_experiment_observations_total{job="s", instance="a", experiment="answered"}', values: 0x90}
      - {series: 'stoprule_experiment_expired_total{job="s", instance="a", experiment="answered"}', values: 0x90}
      - {series: 'stoprule_experiment_info{job="s", instance="a", experiment="answered", state="running", missing="none"}', values: 1x90}
      - {series: 'stoprule_experiment_progress{job="s", instance="a", experiment="answered"}', values: 1x90}
    alert_rule_test:
      - {eval_time: 50m, alertname: StopruleExperimentStalled, exp_alerts: []}
      - eval_time: 70m
        alertname: StopruleExperimentStalled
        exp_alerts:
          - exp_labels: {job: s, experiment: bad, severity: warning}
            exp_annotations:
              summary: bad has had no pull and no reward for an hour.
              description: Check its callers. If it waits for one lost pull, its status page names that pull.

  - name: expiries count unless they are few or stand for a number
    interval: 1m
    input_series:
      - {series: 'stoprule_experiment_expired_total{job="s", instance="a", experiment="bad"}', values: 0+25x90}
      - {series: 'stoprule_experiment_observations_total{job="s", instance="a", experiment="bad"}', values: 0+75x90}
      - {series: 'stoprule_experiment_info{job="s", instance="a", experiment="bad", state="running", missing="worst"}', values: 1x90}
      - {series: 'stoprule_experiment_expired_total{job="s", instance="b", experiment="bad"}', values: 0+25x90}
      - {series: 'stoprule_experiment_observations_total{job="s", instance="b", experiment="bad"}', values: 0+75x90}
      - {series: 'stoprule_experiment_info{job="s", instance="b", experiment="bad", state="running", missing="worst"}', values: 1x90}
      - {series: 'stoprule_experiment_expired_total{job="s", instance="a", experiment="zeros"}', values: 0+90x90}
      - {series: 'stoprule_experiment_observations_total{job="s", instance="a", experiment="zeros"}', values: 0+10x90}
      - {series: 'stoprule_experiment_info{job="s", instance="a", experiment="zeros", state="running", missing="number"}', values: 1x90}
      - {series: 'stoprule_experiment_expired_total{job="s", instance="a", experiment="rare"}', values: 0+5x90}
      - {series: 'stoprule_experiment_observations_total{job="s", instance="a", experiment="rare"}', values: 0+95x90}
      - {series: 'stoprule_experiment_info{job="s", instance="a", experiment="rare", state="running", missing="worst"}', values: 1x90}
      - {series: 'stoprule_experiment_expired_total{job="s", instance="a", experiment="tiny"}', values: 0+0.5x90}
      - {series: 'stoprule_experiment_observations_total{job="s", instance="a", experiment="tiny"}', values: 0x90}
      - {series: 'stoprule_experiment_info{job="s", instance="a", experiment="tiny", state="running", missing="worst"}', values: 1x90}
      - {series: 'stoprule_experiment_expired_total{job="s", instance="b", experiment="tiny"}', values: 0+0.5x90}
      - {series: 'stoprule_experiment_observations_total{job="s", instance="b", experiment="tiny"}', values: 0x90}
      - {series: 'stoprule_experiment_info{job="s", instance="b", experiment="tiny", state="running", missing="worst"}', values: 1x90}
    alert_rule_test:
      - {eval_time: 10m, alertname: StopruleManyExpiries, exp_alerts: []}
      - eval_time: 40m
        alertname: StopruleManyExpiries
        exp_alerts:
          - exp_labels: {job: s, experiment: bad, severity: warning}
            exp_annotations:
              summary: 25% of the pulls of bad expire with no reward.
              description: Rewards are being lost, or the window is too short.

  - name: late rewards count until the experiment ends
    interval: 1m
    input_series:
      - {series: 'stoprule_experiment_late_total{job="s", instance="a", experiment="bad"}', values: 0+25x90}
      - {series: 'stoprule_experiment_observations_total{job="s", instance="a", experiment="bad"}', values: 0+75x90}
      - {series: 'stoprule_experiment_info{job="s", instance="a", experiment="bad", state="running", missing="none"}', values: 1x90}
      - {series: 'stoprule_experiment_late_total{job="s", instance="b", experiment="bad"}', values: 0+25x90}
      - {series: 'stoprule_experiment_observations_total{job="s", instance="b", experiment="bad"}', values: 0+75x90}
      - {series: 'stoprule_experiment_info{job="s", instance="b", experiment="bad", state="running", missing="none"}', values: 1x90}
      - {series: 'stoprule_experiment_late_total{job="s", instance="a", experiment="over"}', values: 0+25x90}
      - {series: 'stoprule_experiment_observations_total{job="s", instance="a", experiment="over"}', values: 0x90}
      - {series: 'stoprule_experiment_info{job="s", instance="a", experiment="over", state="finished", missing="none"}', values: 1x90}
      - {series: 'stoprule_experiment_late_total{job="s", instance="a", experiment="rare"}', values: 0+5x90}
      - {series: 'stoprule_experiment_observations_total{job="s", instance="a", experiment="rare"}', values: 0+95x90}
      - {series: 'stoprule_experiment_info{job="s", instance="a", experiment="rare", state="running", missing="none"}', values: 1x90}
    alert_rule_test:
      - {eval_time: 10m, alertname: StopruleManyLateRewards, exp_alerts: []}
      - eval_time: 40m
        alertname: StopruleManyLateRewards
        exp_alerts:
          - exp_labels: {job: s, experiment: bad, severity: warning}
            exp_annotations:
              summary: 25% of the rewards of bad come too late to count.
              description: If the pipeline of rewards is behind, hold expiry until it has caught up.

  - name: a mismatch is reported for as long as the experiment runs
    interval: 1m
    input_series:
      - {series: 'stoprule_experiment_sample_ratio_alarm{job="s", instance="a", experiment="bad"}', values: 0x5 1x85}
      - {series: 'stoprule_experiment_info{job="s", instance="a", experiment="bad", state="running", missing="none"}', values: 1x90}
      - {series: 'stoprule_experiment_sample_ratio_alarm{job="s", instance="b", experiment="bad"}', values: 0x5 1x85}
      - {series: 'stoprule_experiment_info{job="s", instance="b", experiment="bad", state="running", missing="none"}', values: 1x90}
      - {series: 'stoprule_experiment_sample_ratio_alarm{job="s", instance="a", experiment="good"}', values: 0x90}
      - {series: 'stoprule_experiment_info{job="s", instance="a", experiment="good", state="running", missing="none"}', values: 1x90}
    alert_rule_test:
      - {eval_time: 4m, alertname: StopruleSampleRatioMismatch, exp_alerts: []}
      - eval_time: 80m
        alertname: StopruleSampleRatioMismatch
        exp_alerts:
          - exp_labels: {job: s, experiment: bad, severity: critical}
            exp_annotations:
              summary: The counts of the arms of bad do not fit their weights.
              description: Exposures or rewards go missing by arm, which biases the answer.

  - name: a mismatch in a finished experiment is reported for an hour
    interval: 1m
    input_series:
      - {series: 'stoprule_experiment_sample_ratio_alarm{job="s", instance="a", experiment="bad"}', values: 1x90}
      - {series: 'stoprule_experiment_info{job="s", instance="a", experiment="bad", state="finished", missing="none"}', values: 1x90}
    alert_rule_test:
      - eval_time: 30m
        alertname: StopruleSampleRatioMismatch
        exp_alerts:
          - exp_labels: {job: s, experiment: bad, severity: critical}
            exp_annotations:
              summary: The counts of the arms of bad do not fit their weights.
              description: Exposures or rewards go missing by arm, which biases the answer.
      - {eval_time: 70m, alertname: StopruleSampleRatioMismatch, exp_alerts: []}

  - name: warnings alert by their severity, and a finished experiment's stop
    interval: 1m
    input_series:
      - {series: 'stoprule_experiment_warning{job="s", instance="a", experiment="x", code="no_rewards", severity="critical"}', values: 1x90}
      - {series: 'stoprule_experiment_warning{job="s", instance="a", experiment="x", code="guardrail_failed", severity="warning"}', values: 1x90}
      - {series: 'stoprule_experiment_warning{job="s", instance="a", experiment="x", code="may_never_end", severity="info"}', values: 1x90}
      - {series: 'stoprule_experiment_info{job="s", instance="a", experiment="x", state="finished", missing="none"}', values: _x30 1x60}
    alert_rule_test:
      - eval_time: 40m
        alertname: StopruleCriticalWarning
        exp_alerts:
          - exp_labels: {job: s, experiment: x, code: no_rewards, severity: critical}
            exp_annotations:
              summary: The data of x breaks an assumption (no_rewards).
              description: An answer may be false. The experiment's status says what was found, and what to do.
      - eval_time: 20m
        alertname: StopruleWarning
        exp_alerts:
          - exp_labels: {job: s, experiment: x, code: guardrail_failed, severity: warning}
            exp_annotations:
              summary: The experiment x needs a look (guardrail_failed).
              description: Its status says what was found, and what to do.
      - {eval_time: 40m, alertname: StopruleWarning, exp_alerts: []}
      - {eval_time: 70m, alertname: StopruleCriticalWarning, exp_alerts: []}

  - name: running experiments count as left out only if no replica has them
    interval: 1m
    input_series:
      - {series: 'stoprule_experiments_left_out{job="s", instance="a", state="running"}', values: 3x90}
      - {series: 'stoprule_experiments_left_out{job="s", instance="b", state="running"}', values: 0x30 3x60}
      - {series: 'stoprule_experiments_left_out{job="s", instance="b", state="finished"}', values: 99x90}
    alert_rule_test:
      - {eval_time: 25m, alertname: StopruleExperimentsLeftOut, exp_alerts: []}
      - eval_time: 60m
        alertname: StopruleExperimentsLeftOut
        exp_alerts:
          - exp_labels: {job: s, severity: warning}
            exp_annotations:
              summary: 3 running experiments have no series, so no alert covers them.
              description: Raise the server's cap on series. If it is not reached, its status page shows which are unreadable.

  - name: a store fails, recovers, and then hangs
    interval: 1m
    input_series:
      - {series: 'stoprule_store_errors_total{job="s", instance="a"}', values: 0x10 1+1x9 10x70}
      - {series: 'stoprule_store_read{job="s", instance="a"}', values: 1x50 0x40}
      - {series: 'stoprule_store_errors_total{job="s", instance="b"}', values: 0x90}
      - {series: 'stoprule_store_read{job="s", instance="b"}', values: 1x90}
    alert_rule_test:
      - {eval_time: 5m, alertname: StopruleStoreErrors, exp_alerts: []}
      - eval_time: 15m
        alertname: StopruleStoreErrors
        exp_alerts:
          - exp_labels: {job: s, instance: a, severity: critical}
            exp_annotations:
              summary: The store of a is failing.
              description: Calls are refused until it recovers. The server's log has the cause.
      - {eval_time: 40m, alertname: StopruleStoreErrors, exp_alerts: []}
      - eval_time: 55m
        alertname: StopruleStoreErrors
        exp_alerts:
          - exp_labels: {job: s, instance: a, severity: critical}
            exp_annotations:
              summary: The store of a is failing.
              description: Calls are refused until it recovers. The server's log has the cause.

  - name: slow calls count, but not watches or plans
    interval: 1m
    input_series:
      - {series: 'grpc_server_handling_seconds_bucket{job="s", instance="a", grpc_service="stoprule.v1.ExperimentService", grpc_type="unary", grpc_method="Next", le="0.5"}', values: 0+90x90}
      - {series: 'grpc_server_handling_seconds_bucket{job="s", instance="a", grpc_service="stoprule.v1.ExperimentService", grpc_type="unary", grpc_method="Next", le="1"}', values: 0+100x90}
      - {series: 'grpc_server_handling_seconds_bucket{job="s", instance="a", grpc_service="stoprule.v1.ExperimentService", grpc_type="unary", grpc_method="Next", le="+Inf"}', values: 0+100x90}
      - {series: 'grpc_server_handling_seconds_bucket{job="s", instance="a", grpc_service="stoprule.v1.ExperimentService", grpc_type="unary", grpc_method="Report", le="0.5"}', values: 0+100x90}
      - {series: 'grpc_server_handling_seconds_bucket{job="s", instance="a", grpc_service="stoprule.v1.ExperimentService", grpc_type="unary", grpc_method="Report", le="1"}', values: 0+100x90}
      - {series: 'grpc_server_handling_seconds_bucket{job="s", instance="a", grpc_service="stoprule.v1.ExperimentService", grpc_type="unary", grpc_method="Report", le="+Inf"}', values: 0+100x90}
      - {series: 'grpc_server_handling_seconds_bucket{job="s", instance="a", grpc_service="stoprule.v1.ExperimentService", grpc_type="server_stream", grpc_method="Watch", le="0.5"}', values: 0+0x90}
      - {series: 'grpc_server_handling_seconds_bucket{job="s", instance="a", grpc_service="stoprule.v1.ExperimentService", grpc_type="server_stream", grpc_method="Watch", le="1"}', values: 0+100x90}
      - {series: 'grpc_server_handling_seconds_bucket{job="s", instance="a", grpc_service="stoprule.v1.ExperimentService", grpc_type="server_stream", grpc_method="Watch", le="+Inf"}', values: 0+100x90}
      - {series: 'grpc_server_handling_seconds_bucket{job="s", instance="a", grpc_service="stoprule.v1.PlannerService", grpc_type="unary", grpc_method="Plan", le="0.5"}', values: 0+0x90}
      - {series: 'grpc_server_handling_seconds_bucket{job="s", instance="a", grpc_service="stoprule.v1.PlannerService", grpc_type="unary", grpc_method="Plan", le="1"}', values: 0+100x90}
      - {series: 'grpc_server_handling_seconds_bucket{job="s", instance="a", grpc_service="stoprule.v1.PlannerService", grpc_type="unary", grpc_method="Plan", le="+Inf"}', values: 0+100x90}
    alert_rule_test:
      - {eval_time: 5m, alertname: StopruleSlowCalls, exp_alerts: []}
      - eval_time: 20m
        alertname: StopruleSlowCalls
        exp_alerts:
          - exp_labels: {job: s, grpc_method: Next, severity: warning}
            exp_annotations:
              summary: One call of Next in a hundred takes over half a second.
              description: If commits are slow too, look at the store. If the queue is deep, the server is short of CPU.

  - name: a dead receiver is one alert for two replicas, and a short outage is none
    interval: 1m
    input_series:
      - {series: 'stoprule_webhook_oldest_seconds{job="s", instance="a", receiver="bad"}', values: 0+60x30 0x10}
      - {series: 'stoprule_webhook_oldest_seconds{job="s", instance="b", receiver="bad"}', values: 0+60x30 0x10}
      - {series: 'stoprule_webhook_oldest_seconds{job="s", instance="a", receiver="flaky"}', values: 0+60x10 0+60x10 0x20}
    alert_rule_test:
      - {eval_time: 10m, alertname: StopruleWebhookUndelivered, exp_alerts: []}
      - eval_time: 20m
        alertname: StopruleWebhookUndelivered
        exp_alerts:
          - exp_labels: {job: s, receiver: bad, severity: warning}
            exp_annotations:
              summary: A webhook to bad has waited for over 15 minutes.
              description: It is tried for a week. The server's log has the cause, under "webhook failed".
      - {eval_time: 35m, alertname: StopruleWebhookUndelivered, exp_alerts: []}

  - name: a dropped webhook is an alert for an hour, and a failed attempt is none
    interval: 1m
    input_series:
      - {series: 'stoprule_webhook_attempts_total{job="s", receiver="gone", outcome="dropped"}', values: 0x10 1x80}
      - {series: 'stoprule_webhook_attempts_total{job="s", receiver="flaky", outcome="failed"}', values: 0+1x90}
    alert_rule_test:
      - eval_time: 20m
        alertname: StopruleWebhookDropped
        exp_alerts:
          - exp_labels: {job: s, receiver: gone, severity: warning}
            exp_annotations:
              summary: A webhook to gone was dropped.
              description: The receiver has answered 410 Gone, or has failed for a week. The server's log says which.
      - {eval_time: 85m, alertname: StopruleWebhookDropped, exp_alerts: []}

  - name: a deployment with no replica up is an alert, and one replica of two is none
    interval: 1m
    input_series:
      - {series: 'up{job="bad", instance="a"}', values: 1x4 stale}
      - {series: 'stoprule_queue_depth{job="bad", instance="a"}', values: 0x4 stale}
      - {series: 'up{job="stoprule", instance="a"}', values: 0x130}
      - {series: 'up{job="s", instance="a"}', values: 1x4 0x125}
      - {series: 'stoprule_queue_depth{job="s", instance="a"}', values: 0x4 stale}
      - {series: 'up{job="s", instance="b"}', values: 1x130}
      - {series: 'stoprule_queue_depth{job="s", instance="b"}', values: 0x130}
      - {series: 'up{job="another program", instance="c"}', values: 0x130}
    alert_rule_test:
      - {eval_time: 1m, alertname: StopruleDown, exp_alerts: []}
      - eval_time: 125m
        alertname: StopruleDown
        exp_alerts:
          - exp_labels: {job: bad, severity: critical}
            exp_annotations:
              summary: No replica of bad answers a scrape.
              description: Rewards cannot arrive meanwhile. Start it with --hold-expiry, so that their pulls wait for them.
          - exp_labels: {job: stoprule, severity: critical}
            exp_annotations:
              summary: No replica of stoprule answers a scrape.
              description: Rewards cannot arrive meanwhile. Start it with --hold-expiry, so that their pulls wait for them.
