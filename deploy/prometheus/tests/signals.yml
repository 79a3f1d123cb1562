# promtool test rules signals.yml
# A check with no exp_samples expects that nothing fires.
rule_files: [../rules.yml]
evaluation_interval: 1m
tests:
  - name: each signal raises its own alert at once, and ends it at once
    interval: 1m
    input_series:
      - series: 'fairmon_alert_active{job="fairmon",model="m",signal="di_drift"}'
        values: 0 0 1 0
      - series: 'fairmon_alert_active{job="fairmon",model="m",signal="sample_size"}'
        values: 0 0 1 0
      - series: 'fairmon_alert_active{job="fairmon",model="m",signal="no_data"}'
        values: 0 0 1 0
      - series: 'fairmon_alert_active{job="fairmon",model="m",signal="di_floor"}'
        values: 0 0 1 0
      - series: 'fairmon_alert_active{job="fairmon",model="m",signal="di_trend"}'
        values: 0 0 1 0
      - series: 'fairmon_alert_active{job="fairmon",model="m",signal="group_mix"}'
        values: 0 0 1 0
      - series: 'fairmon_alert_active{job="fairmon",model="m",signal="score_drift"}'
        values: 0 0 1 0
      - series: 'fairmon_alert_active{job="fairmon",model="m",signal="review_agreement"}'
        values: 0 0 1 0
      - series: 'fairmon_alert_active{job="fairmon",model="m",signal="error_rate_gap"}'
        values: 0 0 1 0
      - series: 'fairmon_alert_active{job="fairmon",model="m",signal="data_quality"}'
        values: 0 0 1 0
      - series: 'fairmon_last_evaluation_timestamp_seconds{job="fairmon"}'
        values: 1+60x3
    promql_expr_test:
      - expr: group by (alertname, signal, severity) (ALERTS{alertstate="firing", model="m"})
        eval_time: 1m
      - expr: group by (alertname, signal, severity) (ALERTS{alertstate="firing", model="m"})
        eval_time: 2m
        exp_samples:
          - {labels: '{alertname="FairmonDisparateImpactDrift",signal="di_drift",severity="page"}', value: 1}
          - {labels: '{alertname="FairmonGroupVolumeLow",signal="sample_size",severity="page"}', value: 1}
          - {labels: '{alertname="FairmonNoData",signal="no_data",severity="page"}', value: 1}
          - {labels: '{alertname="FairmonBelowFloor",signal="di_floor",severity="ticket"}', value: 1}
          - {labels: '{alertname="FairmonDisparateImpactTrend",signal="di_trend",severity="ticket"}', value: 1}
          - {labels: '{alertname="FairmonGroupMixShift",signal="group_mix",severity="ticket"}', value: 1}
          - {labels: '{alertname="FairmonScoreDrift",signal="score_drift",severity="ticket"}', value: 1}
          - {labels: '{alertname="FairmonReviewersDiverge",signal="review_agreement",severity="ticket"}', value: 1}
          - {labels: '{alertname="FairmonErrorRateGap",signal="error_rate_gap",severity="ticket"}', value: 1}
          - {labels: '{alertname="FairmonDataQuality",signal="data_quality",severity="ticket"}', value: 1}
      - expr: group by (alertname, signal, severity) (ALERTS{alertstate="firing", model="m"})
        eval_time: 3m

  - name: two replicas raise one alert, which carries the owner
    interval: 1m
    input_series:
      - series: 'fairmon_alert_active{job="fairmon",instance="a",model="m",signal="no_data"}'
        values: "1"
      - series: 'fairmon_alert_active{job="fairmon",instance="b",model="m",signal="no_data"}'
        values: "1"
      - series: 'fairmon_model_info{job="fairmon",instance="a",model="m",owner="risk"}'
        values: "1"
      - series: 'fairmon_model_info{job="fairmon",instance="b",model="m",owner="risk"}'
        values: "1"
    promql_expr_test:
      - expr: count by (owner) (ALERTS{signal="no_data"})
        eval_time: 0m
        exp_samples:
          - {labels: '{owner="risk"}', value: 1}

  - name: an alert is held while the monitor is down, and ends once it reports without it
    interval: 1m
    input_series:
      - series: 'fairmon_alert_active{job="fairmon",model="m",signal="no_data"}'
        values: 1 1 stale
      - series: 'fairmon_model_info{job="fairmon",model="m",owner="risk"}'
        values: 1 1 stale
      - series: 'fairmon_last_evaluation_timestamp_seconds{job="fairmon"}'
        values: 1 61 stale _x27 1801
    promql_expr_test:
      - expr: count by (owner) (ALERTS{signal="no_data"})
        eval_time: 29m
        exp_samples:
          - {labels: '{owner="risk"}', value: 1}
      - expr: count by (owner) (ALERTS{signal="no_data"})
        eval_time: 30m

  - name: an alert is held for no more than a day
    interval: 1m
    input_series:
      - series: 'fairmon_alert_active{job="fairmon",model="m",signal="no_data"}'
        values: 1 1 stale
      - series: 'fairmon_model_info{job="fairmon",model="m",owner="risk"}'
        values: 1 1 stale
      - series: 'fairmon_last_evaluation_timestamp_seconds{job="fairmon"}'
        values: 1 61 stale
    promql_expr_test:
      - expr: count by (owner) (ALERTS{signal="no_data"})
        eval_time: 23h59m
        exp_samples:
          - {labels: '{owner="risk"}', value: 1}
      - expr: count by (owner) (ALERTS{signal="no_data"})
        eval_time: 1d2m

  - name: an alert ends when its model leaves the settings
    interval: 1m
    input_series:
      - series: 'fairmon_alert_active{job="fairmon",model="m",signal="no_data"}'
        values: 1 1 stale
      - series: 'fairmon_model_info{job="fairmon",model="m",owner="risk"}'
        values: 1 1 stale
      - series: 'fairmon_last_evaluation_timestamp_seconds{job="fairmon"}'
        values: 1+60x5
    promql_expr_test:
      - expr: count by (owner) (ALERTS{signal="no_data"})
        eval_time: 1m
        exp_samples:
          - {labels: '{owner="risk"}', value: 1}
      - expr: count by (owner) (ALERTS{signal="no_data"})
        eval_time: 2m

  - name: a page gives DI, band, counts and links
    interval: 1m
    input_series:
      - series: 'fairmon_alert_active{job="fairmon",model="m",signal="di_drift",attribute="tier",group="t3"}'
        values: "1"
      - series: 'fairmon_alert_value{job="fairmon",model="m",signal="di_drift",attribute="tier",group="t3"}'
        values: "0.61234"
      - series: 'fairmon_alert_band_lower{job="fairmon",model="m",signal="di_drift",attribute="tier",group="t3"}'
        values: "0.85"
      - series: 'fairmon_alert_band_upper{job="fairmon",model="m",signal="di_drift",attribute="tier",group="t3"}'
        values: "1.0512"
      - series: 'fairmon_alert_decisions{job="fairmon",model="m",signal="di_drift",attribute="tier",group="t3"}'
        values: "1200"
      - series: 'fairmon_alert_favorable{job="fairmon",model="m",signal="di_drift",attribute="tier",group="t3"}'
        values: "441"
      - series: 'fairmon_alert_reference_decisions{job="fairmon",model="m",signal="di_drift",attribute="tier",group="t3"}'
        values: "2000000"
      - series: 'fairmon_alert_reference_favorable{job="fairmon",model="m",signal="di_drift",attribute="tier",group="t3"}'
        values: "1200000"
      - series: 'fairmon_alert_info{job="fairmon",model="m",signal="di_drift",attribute="tier",group="t3",incident="7f3a",window="1h",reference="t1"}'
        values: "1"
    alert_rule_test:
      - alertname: FairmonDisparateImpactDrift
        eval_time: 0m
        exp_alerts:
          - exp_labels: {job: fairmon, model: m, signal: di_drift, severity: page, attribute: tier, group: t3}
            exp_annotations:
              summary: "m: DI of tier = t3 has left its historical band"
              description: >-
                In the 1h before the alert began: DI 0.612, band 0.85 to 1.05.
                Counted 1200, of which 441 favourable; reference t1: 2000000, of which 1200000 favourable.
              incident_url: http://127.0.0.1:11980/incidents/7f3a
              runbook_url: http://127.0.0.1:11980/runbook#fairmondisparateimpactdrift

  - name: a page leaves out the figures that are undefined
    interval: 1m
    input_series:
      - series: 'fairmon_alert_active{job="fairmon",model="m",signal="no_data"}'
        values: "1"
      - series: 'fairmon_alert_value{job="fairmon",model="m",signal="no_data"}'
        values: "0"
      - series: 'fairmon_alert_band_lower{job="fairmon",model="m",signal="no_data"}'
        values: "12345.6"
      - series: 'fairmon_alert_decisions{job="fairmon",model="m",signal="no_data"}'
        values: "0"
      - series: 'fairmon_alert_favorable{job="fairmon",model="m",signal="no_data"}'
        values: "0"
      - series: 'fairmon_alert_info{job="fairmon",model="m",signal="no_data",incident="7f3a",window="5m"}'
        values: "1"
    alert_rule_test:
      - alertname: FairmonNoData
        eval_time: 0m
        exp_alerts:
          - exp_labels: {job: fairmon, model: m, signal: no_data, severity: page}
            exp_annotations:
              summary: "m: decisions have stopped"
              description: >-
                In the 5m before the alert began: value 0, lower limit 12346. Counted 0.
              incident_url: http://127.0.0.1:11980/incidents/7f3a
              runbook_url: http://127.0.0.1:11980/runbook#fairmonnodata

  - name: a held page says that it is old
    interval: 1m
    input_series:
      - series: 'fairmon_alert_active{job="fairmon",model="m",signal="no_data"}'
        values: "1"
    alert_rule_test:
      - alertname: FairmonNoData
        eval_time: 0m
        exp_alerts:
          - exp_labels: {job: fairmon, model: m, signal: no_data, severity: page}
            exp_annotations:
              summary: "m: decisions have stopped"
              description: >-
                fairmon is not reporting. This alert was firing when it last did.
              incident_url: http://127.0.0.1:11980/
              runbook_url: http://127.0.0.1:11980/runbook#fairmonnodata
