# promtool test rules health.yml
# A check with no exp_samples expects that nothing fires.
rule_files: [../rules.yml]
evaluation_interval: 1m
tests:
  - name: the only replica is down
    interval: 1m
    input_series:
      - series: 'up{job="fairmon"}'
        values: 1 0 0 0 1
    promql_expr_test:
      - expr: group by (job) (ALERTS{alertname="FairmonDown", alertstate="firing"})
        eval_time: 2m
      - expr: group by (job) (ALERTS{alertname="FairmonDown", alertstate="firing"})
        eval_time: 3m
        exp_samples:
          - {labels: '{job="fairmon"}', value: 1}
      - expr: group by (job) (ALERTS{alertname="FairmonDown", alertstate="firing"})
        eval_time: 4m

  - name: one job leaves service discovery while another stays
    interval: 1m
    input_series:
      - series: 'up{job="fairmon"}'
        values: 1 stale
      - series: 'up{job="fairmon-eu"}'
        values: 1x5
    promql_expr_test:
      - expr: group by (job) (ALERTS{alertname="FairmonDown", alertstate="firing"})
        eval_time: 2m
      - expr: group by (job) (ALERTS{alertname="FairmonDown", alertstate="firing"})
        eval_time: 3m
        exp_samples:
          - {labels: '{job="fairmon"}', value: 1}

  - name: there never was a target
    interval: 1m
    input_series:
      - series: 'up{job="other"}'
        values: 1x5
    promql_expr_test:
      - expr: group by (severity) (ALERTS{alertname="FairmonDown", alertstate="firing"})
        eval_time: 1m
      - expr: group by (severity) (ALERTS{alertname="FairmonDown", alertstate="firing"})
        eval_time: 2m
        exp_samples:
          - {labels: '{severity="page"}', value: 1}

  - name: one replica of two is down, which is a ticket and no page
    interval: 1m
    input_series:
      - series: 'up{job="fairmon",instance="a"}'
        values: 1x15
      - series: 'up{job="fairmon",instance="b"}'
        values: 1 0x10 1
    promql_expr_test:
      - expr: group by (job) (ALERTS{alertname="FairmonReplicaDown", alertstate="firing"})
        eval_time: 10m
      - expr: group by (job) (ALERTS{alertname="FairmonReplicaDown", alertstate="firing"})
        eval_time: 11m
        exp_samples:
          - {labels: '{job="fairmon"}', value: 1}
      - expr: group by (job) (ALERTS{alertname="FairmonDown", alertstate="firing"})
        eval_time: 11m
      - expr: group by (job) (ALERTS{alertname="FairmonReplicaDown", alertstate="firing"})
        eval_time: 12m

  - name: evaluations stop
    interval: 1m
    input_series:
      - series: 'fairmon_evaluate_every_seconds{job="fairmon"}'
        values: 15x20
      - series: 'fairmon_start_time_seconds{job="fairmon"}'
        values: 0x20
      - series: 'fairmon_last_evaluation_timestamp_seconds{job="fairmon"}'
        values: 1 60 120x3 360
    promql_expr_test:
      - expr: group by (job) (ALERTS{alertname="FairmonStuck", alertstate="firing"})
        eval_time: 4m
      - expr: group by (job) (ALERTS{alertname="FairmonStuck", alertstate="firing"})
        eval_time: 5m
        exp_samples:
          - {labels: '{job="fairmon"}', value: 1}
      - expr: group by (job) (ALERTS{alertname="FairmonStuck", alertstate="firing"})
        eval_time: 6m

  - name: no evaluation ever succeeds
    interval: 1m
    input_series:
      - series: 'fairmon_evaluate_every_seconds{job="fairmon"}'
        values: 15x20
      - series: 'fairmon_start_time_seconds{job="fairmon"}'
        values: 0x20
    promql_expr_test:
      - expr: group by (job) (ALERTS{alertname="FairmonStuck", alertstate="firing"})
        eval_time: 2m
      - expr: group by (job) (ALERTS{alertname="FairmonStuck", alertstate="firing"})
        eval_time: 3m
        exp_samples:
          - {labels: '{job="fairmon"}', value: 1}

  - name: a long interval is given three turns
    interval: 1m
    input_series:
      - series: 'fairmon_evaluate_every_seconds{job="fairmon"}'
        values: 300x20
      - series: 'fairmon_last_evaluation_timestamp_seconds{job="fairmon"}'
        values: 1x20
    promql_expr_test:
      - expr: group by (job) (ALERTS{alertname="FairmonStuck", alertstate="firing"})
        eval_time: 17m
      - expr: group by (job) (ALERTS{alertname="FairmonStuck", alertstate="firing"})
        eval_time: 18m
        exp_samples:
          - {labels: '{job="fairmon"}', value: 1}

  - name: one replica loses the store
    interval: 1m
    input_series:
      - series: 'fairmon_store_up{job="fairmon",instance="a"}'
        values: 1 0 0 0 1
      - series: 'fairmon_store_up{job="fairmon",instance="b"}'
        values: 1x4
    promql_expr_test:
      - expr: group by (job) (ALERTS{alertname="FairmonStoreDown", alertstate="firing"})
        eval_time: 2m
      - expr: group by (job) (ALERTS{alertname="FairmonStoreDown", alertstate="firing"})
        eval_time: 3m
        exp_samples:
          - {labels: '{job="fairmon"}', value: 1}
      - expr: group by (job) (ALERTS{alertname="FairmonStoreDown", alertstate="firing"})
        eval_time: 4m

  - name: Kafka is out of reach
    interval: 1m
    input_series:
      - series: 'fairmon_kafka_up{job="fairmon"}'
        values: 1 0 0 0 1
    promql_expr_test:
      - expr: group by (job) (ALERTS{alertname="FairmonKafkaDown", alertstate="firing"})
        eval_time: 2m
      - expr: group by (job) (ALERTS{alertname="FairmonKafkaDown", alertstate="firing"})
        eval_time: 3m
        exp_samples:
          - {labels: '{job="fairmon"}', value: 1}
      - expr: group by (job) (ALERTS{alertname="FairmonKafkaDown", alertstate="firing"})
        eval_time: 4m

  - name: counting stays behind
    interval: 1m
    input_series:
      - series: 'fairmon_event_time_lag_seconds{job="fairmon"}'
        values: 300 301x10 5
    promql_expr_test:
      - expr: group by (job) (ALERTS{alertname="FairmonBehind", alertstate="firing"})
        eval_time: 10m
      - expr: group by (job) (ALERTS{alertname="FairmonBehind", alertstate="firing"})
        eval_time: 11m
        exp_samples:
          - {labels: '{job="fairmon"}', value: 1}
      - expr: group by (job) (ALERTS{alertname="FairmonBehind", alertstate="firing"})
        eval_time: 12m

  - name: one partition is silent while another flows
    interval: 1m
    input_series:
      - series: 'fairmon_kafka_partition_silent_seconds{job="fairmon",topic="t",partition="0"}'
        values: 2x40
      - series: 'fairmon_kafka_partition_silent_seconds{job="fairmon",topic="t",partition="1"}'
        values: 0+60x31 0
    promql_expr_test:
      - expr: group by (partition) (ALERTS{alertname="FairmonPartitionSilent", alertstate="firing"})
        eval_time: 30m
      - expr: group by (partition) (ALERTS{alertname="FairmonPartitionSilent", alertstate="firing"})
        eval_time: 31m
        exp_samples:
          - {labels: '{partition="1"}', value: 1}
      - expr: group by (partition) (ALERTS{alertname="FairmonPartitionSilent", alertstate="firing"})
        eval_time: 32m

  - name: a topic that is silent or quiet as a whole has no silent partition
    interval: 1m
    input_series:
      - series: 'fairmon_kafka_partition_silent_seconds{job="fairmon",topic="t",partition="0"}'
        values: 0+60x90
      - series: 'fairmon_kafka_partition_silent_seconds{job="fairmon",topic="t",partition="1"}'
        values: 600+60x90
    promql_expr_test:
      - expr: group by (job) (ALERTS{alertname="FairmonPartitionSilent", alertstate="firing"})
        eval_time: 35m
      - expr: group by (job) (ALERTS{alertname="FairmonPartitionSilent", alertstate="firing"})
        eval_time: 90m

  - name: a gap in the last day
    interval: 1m
    input_series:
      - series: 'fairmon_kafka_last_gap_timestamp_seconds{job="fairmon",topic="t",kind="retention"}'
        values: _ -86220x5
    promql_expr_test:
      - expr: group by (kind) (ALERTS{alertname="FairmonKafkaGap", alertstate="firing"})
        eval_time: 0m
      - expr: group by (kind) (ALERTS{alertname="FairmonKafkaGap", alertstate="firing"})
        eval_time: 1m
        exp_samples:
          - {labels: '{kind="retention"}', value: 1}
      - expr: group by (kind) (ALERTS{alertname="FairmonKafkaGap", alertstate="firing"})
        eval_time: 3m

  - name: dead letters are lost
    interval: 1m
    input_series:
      - series: 'fairmon_dead_letters_lost_total{job="fairmon"}'
        values: 0 0 4x70
    promql_expr_test:
      - expr: group by (job) (ALERTS{alertname="FairmonDeadLettersLost", alertstate="firing"})
        eval_time: 1m
      - expr: group by (job) (ALERTS{alertname="FairmonDeadLettersLost", alertstate="firing"})
        eval_time: 2m
        exp_samples:
          - {labels: '{job="fairmon"}', value: 1}
      - expr: group by (job) (ALERTS{alertname="FairmonDeadLettersLost", alertstate="firing"})
        eval_time: 63m

  - name: evaluations fail again and again
    interval: 1m
    input_series:
      - series: 'fairmon_evaluation_failures_total{job="fairmon"}'
        values: 0 1x9 4x50
    promql_expr_test:
      - expr: group by (job) (ALERTS{alertname="FairmonEvaluationsFailing", alertstate="firing"})
        eval_time: 15m
      - expr: group by (job) (ALERTS{alertname="FairmonEvaluationsFailing", alertstate="firing"})
        eval_time: 16m
        exp_samples:
          - {labels: '{job="fairmon"}', value: 1}
      - expr: group by (job) (ALERTS{alertname="FairmonEvaluationsFailing", alertstate="firing"})
        eval_time: 45m

  - name: a reload is refused
    interval: 1m
    input_series:
      - series: 'fairmon_settings_reload_ok{job="fairmon"}'
        values: 1 0x5 1
    promql_expr_test:
      - expr: group by (job) (ALERTS{alertname="FairmonSettingsRefused", alertstate="firing"})
        eval_time: 5m
      - expr: group by (job) (ALERTS{alertname="FairmonSettingsRefused", alertstate="firing"})
        eval_time: 6m
        exp_samples:
          - {labels: '{job="fairmon"}', value: 1}
      - expr: group by (job) (ALERTS{alertname="FairmonSettingsRefused", alertstate="firing"})
        eval_time: 7m

  - name: the process restarts three times
    interval: 1m
    input_series:
      - series: 'fairmon_start_time_seconds{job="fairmon"}'
        values: 0 50 110 170x40
    promql_expr_test:
      - expr: group by (job) (ALERTS{alertname="FairmonRestarting", alertstate="firing"})
        eval_time: 2m
      - expr: group by (job) (ALERTS{alertname="FairmonRestarting", alertstate="firing"})
        eval_time: 3m
        exp_samples:
          - {labels: '{job="fairmon"}', value: 1}
      - expr: group by (job) (ALERTS{alertname="FairmonRestarting", alertstate="firing"})
        eval_time: 32m

  - name: replicas disagree about the settings for longer than a rollout takes
    interval: 1m
    input_series:
      - series: 'fairmon_settings_agree{job="fairmon",instance="a"}'
        values: 1 0x15 1
      - series: 'fairmon_settings_agree{job="fairmon",instance="b"}'
        values: 1 0x15 1
    promql_expr_test:
      - expr: count by (job) (ALERTS{alertname="FairmonSettingsDisagree", alertstate="firing"})
        eval_time: 15m
      - expr: count by (job) (ALERTS{alertname="FairmonSettingsDisagree", alertstate="firing"})
        eval_time: 16m
        exp_samples:
          - {labels: '{job="fairmon"}', value: 1}
      - expr: count by (job) (ALERTS{alertname="FairmonSettingsDisagree", alertstate="firing"})
        eval_time: 17m

  - name: the lag alert names the faster client only where the slower is in use
    interval: 1m
    input_series:
      - series: 'fairmon_event_time_lag_seconds{job="fairmon",namespace="slow"}'
        values: "600x10"
      - series: 'fairmon_kafka_client_info{job="fairmon",namespace="slow",client="kafka-python"}'
        values: "1x10"
      - series: 'fairmon_event_time_lag_seconds{job="fairmon",namespace="fast"}'
        values: "600x10"
      - series: 'fairmon_kafka_client_info{job="fairmon",namespace="fast",client="confluent"}'
        values: "1x10"
    alert_rule_test:
      - alertname: FairmonBehind
        eval_time: 10m
        exp_alerts:
          - exp_labels: {job: fairmon, namespace: slow, severity: page}
            exp_annotations:
              summary: "fairmon is behind the stream: no alert can start or end"
              description: >-
                Counting is 10m 0s behind. With `client: confluent` under `source.kafka`, fairmon
                reads about three times faster. It needs the `confluent` extra.
              runbook_url: http://127.0.0.1:11980/runbook#fairmonbehind
          - exp_labels: {job: fairmon, namespace: fast, severity: page}
            exp_annotations:
              summary: "fairmon is behind the stream: no alert can start or end"
              description: Counting is 10m 0s behind.
              runbook_url: http://127.0.0.1:11980/runbook#fairmonbehind
