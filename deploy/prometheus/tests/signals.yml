# promtool test rules signals.yml
# A check with no exp_samples expects that nothing fires.
rule_files: [../rules.yml]
evaluation_interval: 1m
tests:
  - name: each signal raises its own alert at once, with the incident's severity, and ends it at once
    interval: 1m
    input_series:
      - series: 'fairmon_incident_open{job="fairmon",model="m",signal="di_drift",incident="0",severity="page"}'
        values: "_ _ 1 stale"
      - series: 'fairmon_incident_open{job="fairmon",model="m",signal="version_gap",incident="1",severity="page"}'
        values: "_ _ 1 stale"
      - series: 'fairmon_incident_open{job="fairmon",model="m",signal="outcome_rate",incident="2",severity="page"}'
        values: "_ _ 1 stale"
      - series: 'fairmon_incident_open{job="fairmon",model="m",signal="measure_gap",incident="3",severity="page"}'
        values: "_ _ 1 stale"
      - series: 'fairmon_incident_open{job="fairmon",model="m",signal="sample_size",incident="4",severity="page"}'
        values: "_ _ 1 stale"
      - series: 'fairmon_incident_open{job="fairmon",model="m",signal="no_data",incident="5",severity="page"}'
        values: "_ _ 1 stale"
      - series: 'fairmon_incident_open{job="fairmon",model="m",signal="di_floor",incident="6",severity="ticket"}'
        values: "_ _ 1 stale"
      - series: 'fairmon_incident_open{job="fairmon",model="m",signal="di_trend",incident="7",severity="ticket"}'
        values: "_ _ 1 stale"
      - series: 'fairmon_incident_open{job="fairmon",model="m",signal="group_mix",incident="8",severity="ticket"}'
        values: "_ _ 1 stale"
      - series: 'fairmon_incident_open{job="fairmon",model="m",signal="score_drift",incident="9",severity="ticket"}'
        values: "_ _ 1 stale"
      - series: 'fairmon_incident_open{job="fairmon",model="m",signal="review_agreement",incident="10",severity="ticket"}'
        values: "_ _ 1 stale"
      - series: 'fairmon_incident_open{job="fairmon",model="m",signal="error_rate_gap",incident="11",severity="ticket"}'
        values: "_ _ 1 stale"
      - series: 'fairmon_incident_open{job="fairmon",model="m",signal="data_quality",incident="12",severity="ticket"}'
        values: "_ _ 1 stale"
      - series: 'fairmon_last_evaluation_timestamp_seconds{job="fairmon"}'
        values: "1+60x3"
    promql_expr_test:
      - expr: count by (alertname, severity) (ALERTS{model="m"})
        eval_time: 1m
      - expr: count by (alertname, severity) (ALERTS{model="m"})
        eval_time: 2m
        exp_samples:
          - {labels: '{alertname="FairmonDisparateImpactDrift",severity="page"}', value: 1}
          - {labels: '{alertname="FairmonVersionGap",severity="page"}', value: 1}
          - {labels: '{alertname="FairmonOutcomeRate",severity="page"}', value: 1}
          - {labels: '{alertname="FairmonMeasureGap",severity="page"}', value: 1}
          - {labels: '{alertname="FairmonGroupVolumeLow",severity="page"}', value: 1}
          - {labels: '{alertname="FairmonNoData",severity="page"}', value: 1}
          - {labels: '{alertname="FairmonBelowFloor",severity="ticket"}', value: 1}
          - {labels: '{alertname="FairmonDisparateImpactTrend",severity="ticket"}', value: 1}
          - {labels: '{alertname="FairmonGroupMixShift",severity="ticket"}', value: 1}
          - {labels: '{alertname="FairmonScoreDrift",severity="ticket"}', value: 1}
          - {labels: '{alertname="FairmonReviewersDiverge",severity="ticket"}', value: 1}
          - {labels: '{alertname="FairmonErrorRateGap",severity="ticket"}', value: 1}
          - {labels: '{alertname="FairmonDataQuality",severity="ticket"}', value: 1}
      - expr: count by (alertname, severity) (ALERTS{model="m"})
        eval_time: 3m

  - name: two replicas raise one alert, which carries the owner
    interval: 1m
    input_series:
      - series: 'fairmon_incident_open{job="fairmon",instance="a",model="m",signal="no_data",incident="a1"}'
        values: "1"
      - series: 'fairmon_incident_open{job="fairmon",instance="b",model="m",signal="no_data",incident="a1"}'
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

  - name: an alert and its acknowledgement are held while the monitor is down, until it reports again
    interval: 1m
    input_series:
      - series: 'fairmon_incident_open{job="fairmon",model="m",signal="no_data",incident="a1"}'
        values: "1 1 stale"
      - series: 'fairmon_model_info{job="fairmon",model="m",owner="risk"}'
        values: "1 1 stale"
      - series: 'fairmon_incident_acknowledged{job="fairmon",model="m",incident="a1"}'
        values: "0 1 stale"
      - series: 'fairmon_last_evaluation_timestamp_seconds{job="fairmon"}'
        values: "1 61 stale _x27 1801"
    promql_expr_test:
      - expr: count by (incident) (ALERTS{alertname="FairmonRemindersOff"})
        eval_time: 0m
      - expr: count by (owner) (ALERTS{signal="no_data"})
        eval_time: 29m
        exp_samples:
          - {labels: '{owner="risk"}', value: 1}
      - expr: count by (incident) (ALERTS{alertname="FairmonRemindersOff"})
        eval_time: 29m
        exp_samples:
          - {labels: '{incident="a1"}', value: 1}
      - expr: count by (owner) (ALERTS{signal="no_data"})
        eval_time: 30m
      - expr: count by (incident) (ALERTS{alertname="FairmonRemindersOff"})
        eval_time: 30m

  - name: an alert is held for no more than a day
    interval: 1m
    input_series:
      - series: 'fairmon_incident_open{job="fairmon",model="m",signal="no_data",incident="a1"}'
        values: "1 1 stale"
      - series: 'fairmon_model_info{job="fairmon",model="m",owner="risk"}'
        values: "1 1 stale"
      - series: 'fairmon_last_evaluation_timestamp_seconds{job="fairmon"}'
        values: "1 61 stale"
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
      - series: 'fairmon_incident_open{job="fairmon",model="m",signal="no_data",incident="a1"}'
        values: "1 1 stale"
      - series: 'fairmon_model_info{job="fairmon",model="m",owner="risk"}'
        values: "1 1 stale"
      - series: 'fairmon_last_evaluation_timestamp_seconds{job="fairmon"}'
        values: "1+60x5"
    promql_expr_test:
      - expr: count by (owner) (ALERTS{signal="no_data"})
        eval_time: 1m
        exp_samples:
          - {labels: '{owner="risk"}', value: 1}
      - expr: count by (owner) (ALERTS{signal="no_data"})
        eval_time: 2m

  - name: a model that fails pages by name, and its alert is held meanwhile
    interval: 1m
    input_series:
      - series: 'fairmon_incident_open{job="fairmon",model="m",signal="no_data",incident="a1"}'
        values: "1 1 stale"
      - series: 'fairmon_model_info{job="fairmon",model="m",owner="risk"}'
        values: "1x9"
      - series: 'fairmon_model_evaluation_ok{job="fairmon",model="m"}'
        values: "1 1 0x4 1"
      - series: 'fairmon_model_evaluation_ok{job="fairmon",model="sound"}'
        values: "1x9"
      - series: 'fairmon_last_evaluation_timestamp_seconds{job="fairmon"}'
        values: "1+60x9"
    promql_expr_test:
      - expr: count by (model, severity) (ALERTS{alertname="FairmonModelFailing", alertstate="firing"})
        eval_time: 4m
      - expr: count by (model, severity) (ALERTS{alertname="FairmonModelFailing", alertstate="firing"})
        eval_time: 5m
        exp_samples:
          - {labels: '{model="m",severity="page"}', value: 1}
      - expr: count by (owner) (ALERTS{signal="no_data"})
        eval_time: 6m
        exp_samples:
          - {labels: '{owner="risk"}', value: 1}
      - expr: count by (model, severity) (ALERTS{alertname="FairmonModelFailing", alertstate="firing"})
        eval_time: 7m
      - expr: count by (owner) (ALERTS{signal="no_data"})
        eval_time: 7m

  - name: staging neither hides that production is dead, nor resolves its alert
    interval: 1m
    input_series:
      - series: 'fairmon_incident_open{job="fairmon",namespace="production",model="m",signal="no_data",incident="a1"}'
        values: "1 1 stale"
      - series: 'fairmon_last_evaluation_timestamp_seconds{job="fairmon",namespace="production"}'
        values: "1 61 stale"
      - series: 'fairmon_last_evaluation_timestamp_seconds{job="fairmon",namespace="staging"}'
        values: "1+60x20"
      - series: 'up{job="fairmon",namespace="production"}'
        values: "1 1 stale"
      - series: 'up{job="fairmon",namespace="staging"}'
        values: "1x20"
    promql_expr_test:
      - expr: count by (namespace) (ALERTS{alertname="FairmonDown", alertstate="firing"})
        eval_time: 3m
      - expr: count by (namespace) (ALERTS{alertname="FairmonDown", alertstate="firing"})
        eval_time: 20m
        exp_samples:
          - {labels: '{namespace="production"}', value: 1}
      - expr: count by (namespace) (ALERTS{signal="no_data"})
        eval_time: 20m
        exp_samples:
          - {labels: '{namespace="production"}', value: 1}

  - name: a ticket that a page takes over fires on without reminders, until it ends
    interval: 1m
    input_series:
      - series: 'fairmon_incident_open{job="fairmon",model="m",signal="score_drift",incident="a1"}'
        values: "1 stale"
      - series: 'fairmon_alert_info{job="fairmon",model="m",incident="a1",part_of="b2"}'
        values: "_ 1 1 stale"
      - series: 'fairmon_alert_info{job="fairmon",model="m",incident="c3",part_of="b2"}'
        values: "_ 1 1 stale"
      - series: 'fairmon_last_evaluation_timestamp_seconds{job="fairmon"}'
        values: "1+60x5"
    promql_expr_test:
      - expr: count by (incident) (ALERTS{alertname="FairmonRemindersOff"})
        eval_time: 0m
      - expr: count by (incident) (ALERTS{signal="score_drift"})
        eval_time: 2m
        exp_samples:
          - {labels: '{incident="a1"}', value: 1}
      - expr: count by (incident) (ALERTS{alertname="FairmonRemindersOff"})
        eval_time: 2m
        exp_samples:
          - {labels: '{incident="a1"}', value: 1}
      - expr: count by (incident) (ALERTS{signal="score_drift"})
        eval_time: 3m
      - expr: count by (incident) (ALERTS{alertname="FairmonRemindersOff"})
        eval_time: 3m

  - name: a ticket that becomes a page is not resolved until the page is
    interval: 1m
    input_series:
      - series: 'fairmon_incident_open{job="fairmon",signal="group_mix",incident="a1",severity="ticket"}'
        values: 1 stale
      - series: 'fairmon_incident_open{job="fairmon",signal="group_mix",incident="a1",severity="page"}'
        values: _ 1 1 stale
      - series: 'fairmon_last_evaluation_timestamp_seconds{job="fairmon"}'
        values: 1+60x5
    promql_expr_test:
      - expr: count by (severity) (ALERTS{incident="a1"})
        eval_time: 2m
        exp_samples:
          - {labels: '{severity="page"}', value: 1}
          - {labels: '{severity="ticket"}', value: 1}
      - expr: count by (severity) (ALERTS{incident="a1"})
        eval_time: 3m

  - name: a page gives the present figures, the cause and links
    interval: 1m
    input_series:
      - series: 'fairmon_incident_open{job="fairmon",model="m",incident="a1",severity="page",escalation="0",signal="di_drift",attribute="tier",group="t3"}'
        values: "1"
      - series: 'fairmon_incident_info{job="fairmon",model="m",incident="a1",charts="fairmon-model?var-model=m",headline="Approvals for t3 have fallen",measure="DI",window="1h",reference="t1",missed="false"}'
        values: "1"
      - series: 'fairmon_incident_value{job="fairmon",model="m",incident="a1"}'
        values: "0.61234"
      - series: 'fairmon_incident_band_lower{job="fairmon",model="m",incident="a1"}'
        values: "0.85"
      - series: 'fairmon_incident_band_upper{job="fairmon",model="m",incident="a1"}'
        values: "1.0512"
      - series: 'fairmon_incident_decisions{job="fairmon",model="m",incident="a1"}'
        values: "2000000"
      - series: 'fairmon_incident_alerts{job="fairmon",model="m",incident="a1"}'
        values: "14"
      - series: 'fairmon_incident_cause{job="fairmon",model="m",incident="a1",cause="version",text="Version 2.1 came with it."}'
        values: "1"
    alert_rule_test:
      - alertname: FairmonDisparateImpactDrift
        eval_time: 0m
        exp_alerts:
          - exp_labels: {job: fairmon, model: m, incident: a1, severity: page, escalation: "0", signal: di_drift, attribute: tier, group: t3}
            exp_annotations:
              summary: "m: Approvals for t3 have fallen"
              description: >-
                Now, over the last 1h: DI 0.612 against t1, band 0.85 to 1.05, from 2000000 decisions.
                Likeliest cause: Version 2.1 came with it. This event has 14 alerts.
              incident_url: http://127.0.0.1:11980/incidents/a1
              dashboard_url: http://127.0.0.1:3000/d/fairmon-model?var-model=m&var-job=fairmon&var-namespace=
              runbook_url: http://127.0.0.1:11980/runbook#fairmondisparateimpactdrift

  - name: a page leaves out the figures that are undefined, and says that it has got worse
    interval: 1m
    input_series:
      - series: 'fairmon_incident_open{job="fairmon",model="m",incident="a1",severity="page",escalation="1",signal="no_data"}'
        values: "1"
      - series: 'fairmon_incident_info{job="fairmon",model="m",incident="a1",charts="fairmon-model?var-model=m",headline="Decisions have stopped",measure="Decisions",window="5m",missed="false"}'
        values: "1"
      - series: 'fairmon_incident_value{job="fairmon",model="m",incident="a1"}'
        values: "0"
      - series: 'fairmon_incident_band_lower{job="fairmon",model="m",incident="a1"}'
        values: "12345.6"
      - series: 'fairmon_incident_decisions{job="fairmon",model="m",incident="a1"}'
        values: "0"
      - series: 'fairmon_incident_alerts{job="fairmon",model="m",incident="a1"}'
        values: "1"
    alert_rule_test:
      - alertname: FairmonNoData
        eval_time: 0m
        exp_alerts:
          - exp_labels: {job: fairmon, model: m, incident: a1, severity: page, escalation: "1", signal: no_data}
            exp_annotations:
              summary: "m: Decisions have stopped"
              description: >-
                It has got worse since it was acknowledged. Now, over the last 5m: Decisions 0,
                lower limit 12346. No likely cause is known yet.
              incident_url: http://127.0.0.1:11980/incidents/a1
              dashboard_url: http://127.0.0.1:3000/d/fairmon-model?var-model=m&var-job=fairmon&var-namespace=
              runbook_url: http://127.0.0.1:11980/runbook#fairmonnodata

  - name: an alert that was over before its decisions arrived says so
    interval: 1m
    input_series:
      - series: 'fairmon_incident_open{job="fairmon",model="m",incident="a1",severity="page",escalation="0",signal="di_drift"}'
        values: "1"
      - series: 'fairmon_incident_info{job="fairmon",model="m",incident="a1",charts="fairmon-model?var-model=m",headline="Approvals fell",measure="DI",window="4h",missed="true"}'
        values: "1"
      - series: 'fairmon_incident_value{job="fairmon",model="m",incident="a1"}'
        values: "0.3"
    alert_rule_test:
      - alertname: FairmonDisparateImpactDrift
        eval_time: 0m
        exp_alerts:
          - exp_labels: {job: fairmon, model: m, incident: a1, severity: page, escalation: "0", signal: di_drift}
            exp_annotations:
              summary: "m: Approvals fell"
              description: >-
                It was over before its decisions arrived. Then, over 4h: DI 0.3.
                No likely cause is known yet.
              incident_url: http://127.0.0.1:11980/incidents/a1
              dashboard_url: http://127.0.0.1:3000/d/fairmon-model?var-model=m&var-job=fairmon&var-namespace=
              runbook_url: http://127.0.0.1:11980/runbook#fairmondisparateimpactdrift

  - name: a held page gives no old figures
    interval: 1m
    input_series:
      - series: 'fairmon_incident_open{job="fairmon",model="m",incident="a1",severity="page",escalation="0",signal="no_data"}'
        values: "1"
    alert_rule_test:
      - alertname: FairmonNoData
        eval_time: 0m
        exp_alerts:
          - exp_labels: {job: fairmon, model: m, incident: a1, severity: page, escalation: "0", signal: no_data}
            exp_annotations:
              summary: "m: no_data"
              description: >-
                fairmon gives no present figures for this alert. See the incident.
              incident_url: http://127.0.0.1:11980/incidents/a1
              dashboard_url: ""
              runbook_url: http://127.0.0.1:11980/runbook#fairmonnodata
