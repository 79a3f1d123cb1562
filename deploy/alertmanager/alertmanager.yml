# Alerts go by owner, then by severity. The receivers below post to the `pager` service of
# docker-compose.yml, which prints them: put your own in their place.
templates:
  - fairmon.tmpl

route:
  # What no route below takes: the monitor's health, and models whose owner has no route.
  receiver: operators-page
  # One notification for all the groups of a model.
  group_by: [alertname, job, model]
  group_wait: 10s
  group_interval: 1m
  repeat_interval: 4h
  routes:
    # One such block for each `owner` in fairmon's settings.
    - matchers: [owner="ml_platform_team"]
      receiver: ml_platform_team-page
      routes:
        - matchers: [severity="ticket"]
          receiver: ml_platform_team-ticket
          repeat_interval: 4d

    - matchers: [severity="ticket"]
      receiver: operators-ticket
      repeat_interval: 4d

# A cause silences its symptoms. No fault of the monitor silences a finding about a model.
inhibit_rules:
  - source_matchers: [alertname="FairmonStoreDown"]
    target_matchers: ['alertname=~"Fairmon(Stuck|EvaluationsFailing|Behind|PartitionSilent)"']
    equal: [job]
  - source_matchers: [alertname="FairmonKafkaDown"]
    target_matchers: ['alertname=~"Fairmon(Behind|PartitionSilent)"']
    equal: [job]
  - source_matchers: [alertname="FairmonStuck"]
    target_matchers: ['alertname=~"Fairmon(EvaluationsFailing|Behind)"']
    equal: [job]
  - source_matchers: [signal="no_data"]
    target_matchers: [signal="sample_size"]
    equal: [job, model]
  - source_matchers: [signal="sample_size"]
    target_matchers: [signal="group_mix"]
    equal: [job, model, attribute, group]
  - source_matchers: [signal="di_drift"]
    target_matchers: [signal="di_trend"]
    equal: [job, model, attribute, group]

receivers:
  - name: operators-page
    webhook_configs:
      - url: http://pager:8080/operators/page
  - name: operators-ticket
    webhook_configs:
      - url: http://pager:8080/operators/ticket
  - name: ml_platform_team-page
    webhook_configs:
      - url: http://pager:8080/ml_platform_team/page
  - name: ml_platform_team-ticket
    webhook_configs:
      - url: http://pager:8080/ml_platform_team/ticket
