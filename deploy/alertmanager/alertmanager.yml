# Alerts go by owner, then by severity. The receivers below post to the `pager` service of
# docker-compose.yml, which prints them: put your own in their place.
templates:
  - fairmon.tmpl

route:
  # What no route below takes: the monitor's health, and models whose owner has no route.
  receiver: operators-page
  # One notification for each incident of each install. Other alerts go together, by their name.
  group_by: [alertname, job, namespace, incident]
  group_wait: 10s
  group_interval: 1m
  repeat_interval: 4h
  routes:
    - matchers: [alertname="FairmonRemindersOff"]
      receiver: nobody

    # One such block for each `owner` in fairmon's settings. `fairmon deploy -c` writes them.
    - matchers: [owner="ml_platform_team"]
      receiver: ml_platform_team-page
      routes:
        - matchers: [severity="ticket"]
          receiver: ml_platform_team-ticket
          # A ticket waits, in case a page of the same event takes it over.
          group_wait: 30m
          repeat_interval: 4d

    - matchers: [severity="ticket"]
      receiver: operators-ticket
      group_wait: 30m
      repeat_interval: 4d

inhibit_rules:
  # An acknowledged incident sends no reminders until it gets worse.
  - source_matchers: [alertname="FairmonRemindersOff"]
    target_matchers: ['alertname!="FairmonRemindersOff"', 'incident!=""']
    equal: [job, namespace, incident]
  # Nor does a ticket that has become a page.
  - source_matchers: [severity="page", 'incident!=""']
    target_matchers: [severity="ticket"]
    equal: [job, namespace, incident]
  # A cause silences its symptoms. No fault of the monitor silences a finding about a model.
  - source_matchers: [alertname="FairmonStoreDown"]
    target_matchers: ['alertname=~"Fairmon(Stuck|ModelFailing|EvaluationsFailing|Behind|PartitionSilent)"']
    equal: [job, namespace]
  - source_matchers: [alertname="FairmonKafkaDown"]
    target_matchers: ['alertname=~"Fairmon(Behind|PartitionSilent)"']
    equal: [job, namespace]
  - source_matchers: [alertname="FairmonStuck"]
    target_matchers: ['alertname=~"Fairmon(EvaluationsFailing|Behind)"']
    equal: [job, namespace]
  - source_matchers: [alertname="FairmonModelFailing"]
    target_matchers: [alertname="FairmonEvaluationsFailing"]
    equal: [job, namespace]

receivers:
  - name: nobody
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
