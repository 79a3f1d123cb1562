# promtool test rules cannot_tell.yml
# A check with no exp_samples expects that nothing fires.
rule_files: [../rules.yml]
evaluation_interval: 6h
tests:
  - name: a model that is not judged for a week gets a ticket, until it is
    interval: 6h
    input_series:
      - series: 'fairmon_model_info{job="fairmon",model="large",owner="risk"}'
        values: 1x40
      - series: 'fairmon_model_info{job="fairmon",model="small",owner="risk"}'
        values: 1x40
      - series: 'fairmon_state{job="fairmon",model="large",signal="di_drift",state="ok"}'
        values: 1x40
      - series: 'fairmon_state{job="fairmon",model="small",signal="di_drift",state="too_few"}'
        values: 1x31
      - series: 'fairmon_state{job="fairmon",model="small",signal="di_drift",state="ok"}'
        values: _x32 1x8
    promql_expr_test:
      - expr: group by (model) (ALERTS{alertname="FairmonCannotTell", alertstate="firing"})
        eval_time: 6d18h
      - expr: group by (model) (ALERTS{alertname="FairmonCannotTell", alertstate="firing"})
        eval_time: 7d
        exp_samples:
          - {labels: '{model="small"}', value: 1}
      - expr: group by (model) (ALERTS{alertname="FairmonCannotTell", alertstate="firing"})
        eval_time: 8d
