# Made from prometheus/rules.yml by scripts/generate.py.
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: fairmon
  labels:
    app.kubernetes.io/name: fairmon
spec:
  # fairmon decides what fires. These rules relay that, and watch fairmon itself.
  # They expect a job name that starts with "fairmon", one for each set of replicas.
  groups:
    - name: fairmon-signals
      rules:
        - record: fairmon:model_owner
          expr: topk by (job, model) (1, max by (job, model, owner) (fairmon_model_info))

        # Replicas page once. While none of them reports, what fired is held for up to a day:
        # a monitor that dies must not read as "resolved".
        - record: fairmon:alert_firing
          expr: |
            max by (job, model, signal, attribute, group) (fairmon_alert_active == 1)
              * on (job, model) group_left (owner) fairmon:model_owner
            or ignoring (owner)
            max by (job, model, signal, attribute, group) (fairmon_alert_active == 1)
            or ignoring (owner)
            (
              fairmon:alert_firing
              and on (job) max_over_time(fairmon_last_evaluation_timestamp_seconds[1d])
              unless on (job) fairmon_last_evaluation_timestamp_seconds > 0
            )

        - alert: FairmonDisparateImpactDrift
          expr: fairmon:alert_firing{signal="di_drift"}
          labels:
            severity: page
          annotations:
            summary: "{{ $labels.model }}: DI of {{ $labels.attribute }} = {{ $labels.group }} has left its historical band"
            # %q keeps a name from the data from being read as PromQL.
            description: &evidence |-
              {{- define "number" }}{{ if or (ge . 100.0) (le . -100.0) }}{{ printf "%.0f" . }}{{ else }}{{ printf "%.3g" . }}{{ end }}{{ end }}
              {{- $of := printf "job=%q,model=%q,signal=%q,attribute=%q,group=%q" $labels.job $labels.model $labels.signal $labels.attribute $labels.group }}
              {{- with printf "fairmon_alert_info{%s}" $of | query }}{{ $info := first . -}}
                In the {{ label "window" $info }} before the alert began:
                {{- with printf "fairmon_alert_value{%s}" $of | query }} {{ if match "^di_" $labels.signal }}DI{{ else }}value{{ end }} {{ template "number" (first . | value) }}{{ else }} no value{{ end }}
                {{- $upper := printf "fairmon_alert_band_upper{%s}" $of | query }}
                {{- with printf "fairmon_alert_band_lower{%s}" $of | query }}, {{ if $upper }}band{{ else }}lower limit{{ end }} {{ template "number" (first . | value) }}
                  {{- with $upper }} to {{ template "number" (first . | value) }}{{ end }}
                {{- else }}{{ with $upper }}, upper limit {{ template "number" (first . | value) }}{{ end }}{{ end }}.
                {{- with printf "fairmon_alert_decisions{%s}" $of | query }} Counted {{ first . | value | printf "%.0f" }}{{ end }}
                {{- if match "^di_" $labels.signal }}
                  {{- with printf "fairmon_alert_favorable{%s}" $of | query }}, of which {{ first . | value | printf "%.0f" }} favourable{{ end }}
                {{- end }}
                {{- with printf "fairmon_alert_reference_decisions{%s}" $of | query }}; reference {{ label "reference" $info }}: {{ first . | value | printf "%.0f" }}{{ end }}
                {{- if match "^di_" $labels.signal }}
                  {{- with printf "fairmon_alert_reference_favorable{%s}" $of | query }}, of which {{ first . | value | printf "%.0f" }} favourable{{ end }}
                {{- end }}.
              {{- else }}fairmon is not reporting. This alert was firing when it last did.{{ end }}
            incident_url: &incident >-
              http://127.0.0.1:11980/{{ with printf "fairmon_alert_info{job=%q,model=%q,signal=%q,attribute=%q,group=%q}" $labels.job $labels.model $labels.signal $labels.attribute $labels.group | query }}incidents/{{ first . | label "incident" | urlquery }}{{ end }}
            runbook_url: http://127.0.0.1:11980/runbook#fairmondisparateimpactdrift

        - alert: FairmonGroupVolumeLow
          expr: fairmon:alert_firing{signal="sample_size"}
          labels:
            severity: page
          annotations:
            summary: "{{ $labels.model }}: decisions{{ with $labels.attribute }} for {{ . }} = {{ $labels.group }}{{ end }} have fallen below their band"
            description: *evidence
            incident_url: *incident
            runbook_url: http://127.0.0.1:11980/runbook#fairmongroupvolumelow

        - alert: FairmonNoData
          expr: fairmon:alert_firing{signal="no_data"}
          labels:
            severity: page
          annotations:
            summary: "{{ $labels.model }}: decisions have stopped"
            description: *evidence
            incident_url: *incident
            runbook_url: http://127.0.0.1:11980/runbook#fairmonnodata

        - alert: FairmonBelowFloor
          expr: fairmon:alert_firing{signal="di_floor"}
          labels:
            severity: ticket
          annotations:
            summary: "{{ $labels.model }}: DI of {{ $labels.attribute }} = {{ $labels.group }} is below the floor"
            description: *evidence
            incident_url: *incident
            runbook_url: http://127.0.0.1:11980/runbook#fairmonbelowfloor

        - alert: FairmonDisparateImpactTrend
          expr: fairmon:alert_firing{signal="di_trend"}
          labels:
            severity: ticket
          annotations:
            summary: "{{ $labels.model }}: DI of {{ $labels.attribute }} = {{ $labels.group }} has moved one way for weeks"
            description: *evidence
            incident_url: *incident
            runbook_url: http://127.0.0.1:11980/runbook#fairmondisparateimpacttrend

        - alert: FairmonGroupMixShift
          expr: fairmon:alert_firing{signal="group_mix"}
          labels:
            severity: ticket
          annotations:
            summary: "{{ $labels.model }}: the share of {{ $labels.attribute }} = {{ $labels.group }} has left its band"
            description: *evidence
            incident_url: *incident
            runbook_url: http://127.0.0.1:11980/runbook#fairmongroupmixshift

        - alert: FairmonScoreDrift
          expr: fairmon:alert_firing{signal="score_drift"}
          labels:
            severity: ticket
          annotations:
            summary: "{{ $labels.model }}: scores have shifted{{ with $labels.attribute }} for {{ . }} = {{ $labels.group }}{{ end }}"
            description: *evidence
            incident_url: *incident
            runbook_url: http://127.0.0.1:11980/runbook#fairmonscoredrift

        - alert: FairmonReviewersDiverge
          expr: fairmon:alert_firing{signal="review_agreement"}
          labels:
            severity: ticket
          annotations:
            summary: "{{ $labels.model }}: reviewers and the model diverge{{ with $labels.attribute }} for {{ . }} = {{ $labels.group }}{{ end }}"
            description: *evidence
            incident_url: *incident
            runbook_url: http://127.0.0.1:11980/runbook#fairmonreviewersdiverge

        - alert: FairmonErrorRateGap
          expr: fairmon:alert_firing{signal="error_rate_gap"}
          labels:
            severity: ticket
          annotations:
            summary: "{{ $labels.model }}: the gap in error rates has changed{{ with $labels.attribute }} for {{ . }} = {{ $labels.group }}{{ end }}"
            description: *evidence
            incident_url: *incident
            runbook_url: http://127.0.0.1:11980/runbook#fairmonerrorrategap

        - alert: FairmonDataQuality
          expr: fairmon:alert_firing{signal="data_quality"}
          labels:
            severity: ticket
          annotations:
            summary: '{{ $labels.model }}: {{ or $labels.group "rejected, late or repeated" }} records have risen'
            description: *evidence
            incident_url: *incident
            runbook_url: http://127.0.0.1:11980/runbook#fairmondataquality

        - record: fairmon:groups_judged
          expr: |
            fairmon:model_owner * on (job, model) group_left ()
              count by (job, model) (fairmon_state{signal="di_drift", state=~"ok|out_of_band"})
            or 0 * fairmon:model_owner

        - alert: FairmonCannotTell
          expr: |
            max_over_time(fairmon:groups_judged[1w]) == 0
            and fairmon:groups_judged
            and max_over_time(fairmon:groups_judged[1d] offset 1w)
          labels:
            severity: ticket
          annotations:
            summary: "{{ $labels.model }}: no group's DI could be judged for a week"
            description: A change in this model would not page. Its status page gives each group's state.
            runbook_url: http://127.0.0.1:11980/runbook#fairmoncannottell

    - name: fairmon-health
      rules:
        # Also when the targets have left service discovery, or were never in it.
        - alert: FairmonDown
          expr: |
            group by (job) (max_over_time(up{job=~"fairmon.*"}[1d])) unless on (job) up == 1
            or absent_over_time(up{job=~"fairmon.*"}[1d])
          for: 2m
          labels:
            severity: page
          annotations:
            summary: "fairmon is down: no model is being watched"
            description: >-
              Prometheus can scrape no replica. Its Targets page gives the error: 401 is a wrong
              token; otherwise read fairmon's log and start it again. It resumes from its stored
              offsets.
            runbook_url: http://127.0.0.1:11980/runbook#fairmondown

        - alert: FairmonStuck
          expr: |
            max by (job) (
              time() - (fairmon_last_evaluation_timestamp_seconds > 0 or fairmon_start_time_seconds)
                > 3 * fairmon_evaluate_every_seconds
            )
          for: 2m
          labels:
            severity: page
          annotations:
            summary: "fairmon has stopped evaluating: its results are old"
            description: "No evaluation has succeeded for {{ $value | humanizeDuration }}."
            runbook_url: http://127.0.0.1:11980/runbook#fairmonstuck

        - alert: FairmonStoreDown
          expr: min by (job) (fairmon_store_up) == 0
          for: 2m
          labels:
            severity: page
          annotations:
            summary: "fairmon cannot use its store: nothing is being counted"
            description: Records wait in Kafka, and HTTP clients are told to retry.
            runbook_url: http://127.0.0.1:11980/runbook#fairmonstoredown

        - alert: FairmonKafkaDown
          expr: min by (job) (fairmon_kafka_up) == 0
          for: 2m
          labels:
            severity: page
          annotations:
            summary: "fairmon cannot read from Kafka: no alert can start or end"
            description: It reconnects by itself, and resumes from its stored offsets.
            runbook_url: http://127.0.0.1:11980/runbook#fairmonkafkadown

        - alert: FairmonBehind
          expr: max by (job) (fairmon_event_time_lag_seconds) > 300
          for: 10m
          labels:
            severity: page
          annotations:
            summary: "fairmon is behind the stream: no alert can start or end"
            description: "Counting is {{ $value | humanizeDuration }} behind."
            runbook_url: http://127.0.0.1:11980/runbook#fairmonbehind

        # On a quiet topic every partition has long pauses: this one's must be ten times the usual.
        - alert: FairmonPartitionSilent
          expr: |
            min by (job, topic, partition) (fairmon_kafka_partition_silent_seconds) > 900
            > on (job, topic) group_left ()
            10 * min by (job, topic) (fairmon_kafka_partition_silent_seconds)
              * count by (job, topic) (count by (job, topic, partition) (fairmon_kafka_partition_silent_seconds))
          for: 15m
          labels:
            severity: ticket
          annotations:
            summary: "Partition {{ $labels.partition }} of {{ $labels.topic }} is silent while others flow"
            description: "It has had no record for {{ $value | humanizeDuration }}."
            runbook_url: http://127.0.0.1:11980/runbook#fairmonpartitionsilent

        - alert: FairmonKafkaGap
          expr: time() - max by (job, topic, kind) (fairmon_kafka_last_gap_timestamp_seconds) < 86400
          labels:
            severity: ticket
          annotations:
            summary: "Records of {{ $labels.topic }} may be missing from the counts ({{ $labels.kind }})"
            description: Kafka no longer had the offset at which fairmon was to go on.
            runbook_url: http://127.0.0.1:11980/runbook#fairmonkafkagap

        - alert: FairmonDeadLettersLost
          expr: sum by (job) (increase(fairmon_dead_letters_lost_total[1h])) > 0
          labels:
            severity: ticket
          annotations:
            summary: Rejected records are not reaching the dead-letter topic
            description: About {{ printf "%.0f" $value }} were not copied in the last hour. Counting goes on.
            runbook_url: http://127.0.0.1:11980/runbook#fairmondeadletterslost

        - alert: FairmonEvaluationsFailing
          expr: max by (job) (increase(fairmon_evaluation_failures_total[30m])) >= 3
          for: 5m
          labels:
            severity: ticket
          annotations:
            summary: Some of fairmon's evaluations fail
            description: 'About {{ printf "%.0f" $value }} failed in 30 minutes. The log has the error.'
            runbook_url: http://127.0.0.1:11980/runbook#fairmonevaluationsfailing

        - alert: FairmonSettingsRefused
          expr: min by (job) (fairmon_settings_reload_ok) == 0
          for: 5m
          labels:
            severity: ticket
          annotations:
            summary: fairmon refused its new settings and runs on the old ones
            description: It will not start again until the file is right. The log names the key.
            runbook_url: http://127.0.0.1:11980/runbook#fairmonsettingsrefused

        - alert: FairmonReplicaDown
          expr: count by (job) (up{job=~"fairmon.*"} == 0) and on (job) up == 1
          for: 10m
          labels:
            severity: ticket
          annotations:
            summary: A replica of fairmon is down
            description: "Replicas down: {{ $value }}. The others have taken over."
            runbook_url: http://127.0.0.1:11980/runbook#fairmonreplicadown

        - alert: FairmonRestarting
          expr: max by (job) (changes(fairmon_start_time_seconds[30m])) >= 3
          labels:
            severity: ticket
          annotations:
            summary: fairmon keeps restarting
            description: "It started {{ $value }} times in 30 minutes."
            runbook_url: http://127.0.0.1:11980/runbook#fairmonrestarting
