# fairmon decides what fires, and whether it pages. These rules relay that, and watch fairmon itself.
# An install is a job whose name starts with "fairmon", in a namespace if there is one.
# Every selector names the job, so that the Helm chart can narrow the rules to one install.
groups:
  - name: fairmon-signals
    rules:
      - record: fairmon:model_owner
        expr: |
          topk by (job, namespace, model) (1,
            max by (job, namespace, model, owner) (fairmon_model_info{job=~"fairmon.*"})
          )

      # One alert stands for each event, however many replicas report it. A new `incident` or
      # `escalation` makes a new alert, so Alertmanager notifies at once.
      # Where one cause hits many of an owner's models, the first one's alert stands for all.
      - record: fairmon:incident_open
        expr: |
          group by (job, namespace, model, signal, attribute, group, incident, severity, escalation) (
            fairmon_incident_open{job=~"fairmon.*"}
          )
          unless on (job, namespace, incident) (
            fairmon_incident_shared{job=~"fairmon.*"} and on (job, namespace, told_by, severity) label_replace(
              fairmon_incident_open{job=~"fairmon.*"} or fairmon:alert_firing{job=~"fairmon.*"},
              "told_by", "$1", "incident", "(.*)"
            )
          )

      # For such an alert, whether all the other models' incidents are acknowledged.
      - record: fairmon:shared_acknowledged
        expr: |
          label_replace(
            min by (job, namespace, told_by, severity) (
              max by (job, namespace, incident, told_by, severity) (fairmon_incident_shared{job=~"fairmon.*"})
                * on (job, namespace, incident) group_left ()
              min by (job, namespace, incident) (fairmon_incident_acknowledged{job=~"fairmon.*"})
            ),
            "incident", "$1", "told_by", "(.*)"
          )

      # A monitor that dies, or a model that fails, must not read as "resolved".
      # While no replica reports, what fired is held for up to a day.
      - record: fairmon:alert_held
        expr: |
          fairmon:alert_firing{job=~"fairmon.*"}
            and on (job, namespace) max_over_time(fairmon_last_evaluation_timestamp_seconds{job=~"fairmon.*"}[1d])
            unless on (job, namespace) fairmon_last_evaluation_timestamp_seconds{job=~"fairmon.*"} > 0
          or
          fairmon:alert_firing{job=~"fairmon.*"}
            and on (job, namespace, model) fairmon_model_evaluation_ok{job=~"fairmon.*"} == 0

      # A ticket that has become a page, or that one has taken over, is not resolved either.
      # Nor is an alert while it stands for another model's incident.
      - record: fairmon:alert_firing
        expr: |
          fairmon:incident_open{job=~"fairmon.*"}
            * on (job, namespace, model) group_left (owner) fairmon:model_owner{job=~"fairmon.*"}
          or on (job, namespace, incident)
          fairmon:incident_open{job=~"fairmon.*"}
          or on (job, namespace, incident)
          fairmon:alert_held{job=~"fairmon.*"}
          or on (job, namespace, incident, severity)
          fairmon:alert_firing{job=~"fairmon.*", severity="ticket"}
            and on (job, namespace, incident) fairmon:incident_open{job=~"fairmon.*", severity="page"}
          or on (job, namespace, incident)
          fairmon:alert_firing{job=~"fairmon.*"}
            and on (job, namespace, incident) fairmon_alert_info{job=~"fairmon.*", part_of!=""}
          or on (job, namespace, incident, severity)
          fairmon:alert_firing{job=~"fairmon.*"}
            and on (job, namespace, incident, severity) fairmon:shared_acknowledged{job=~"fairmon.*"}

      - record: fairmon:reminders_off
        expr: |
          min by (job, namespace, incident) (
            fairmon_incident_acknowledged{job=~"fairmon.*"} or fairmon:shared_acknowledged{job=~"fairmon.*"}
          ) == 1
          or
          group by (job, namespace, incident) (fairmon_alert_info{job=~"fairmon.*", part_of!=""})
          or
          fairmon:reminders_off{job=~"fairmon.*"}
            and on (job, namespace, incident) fairmon:alert_held{job=~"fairmon.*"}

      # It is sent to nobody. Alertmanager uses it to inhibit the alert of the same incident.
      # It comes first, so that it has ended by the time that alert is sent as resolved.
      # An incident that merely left the settings is never sent as resolved.
      - alert: FairmonRemindersOff
        expr: |
          fairmon:reminders_off{job=~"fairmon.*"}
            and on (job, namespace, incident) fairmon:alert_firing{job=~"fairmon.*"}
          or group by (job, namespace, incident) (fairmon_incident_unwatched{job=~"fairmon.*"})
        labels:
          severity: none
        annotations:
          summary: "Incident {{ $labels.incident }} is acknowledged, or part of another"
          description: It sends no reminders until it gets worse.
          runbook_url: http://127.0.0.1:11980/runbook#fairmonremindersoff

      - alert: FairmonDisparateImpactDrift
        expr: fairmon:alert_firing{job=~"fairmon.*", signal="di_drift"}
        annotations:
          # %q keeps a name from the data from being read as PromQL.
          summary: &summary |-
            {{ $labels.model }}:
            {{- with printf "fairmon_incident_info{job=%q,namespace=%q,incident=%q}" $labels.job $labels.namespace $labels.incident | query }} {{ first . | label "headline" }}
            {{- else }} {{ $labels.signal }}{{ with $labels.attribute }} for {{ . }} = {{ $labels.group }}{{ end }}{{ end }}
          description: &description |-
            {{- define "number" }}{{ if or (ge . 100.0) (le . -100.0) }}{{ printf "%.0f" . }}{{ else }}{{ printf "%.3g" . }}{{ end }}{{ end }}
            {{- $of := printf "{job=%q,namespace=%q,incident=%q}" $labels.job $labels.namespace $labels.incident }}
            {{- with print "fairmon_incident_info" $of | query }}{{ $info := first . }}
              {{- if ne $labels.escalation "0" }}It has got worse since it was acknowledged. {{ end }}
              {{- if eq (label "missed" $info) "true" }}It was over before its decisions arrived. Then, over {{ else if eq (label "present" $info) "false" }}When it was raised, over {{ else }}Now, over the last {{ end }}
              {{- label "window" $info }}: {{ label "measure" $info }}
              {{- with print "fairmon_incident_value" $of | query }} {{ template "number" (first . | value) }}{{ else }} undefined{{ end }}
              {{- with label "reference" $info }} against {{ . }}{{ end }}
              {{- $upper := print "fairmon_incident_band_upper" $of | query }}
              {{- with print "fairmon_incident_band_lower" $of | query }}, {{ if $upper }}band{{ else }}lower limit{{ end }} {{ template "number" (first . | value) }}
                {{- with $upper }} to {{ template "number" (first . | value) }}{{ end }}
              {{- else }}{{ with $upper }}, upper limit {{ template "number" (first . | value) }}{{ end }}{{ end }}
              {{- with print "fairmon_incident_decisions" $of " > 0" | query }}, from {{ first . | value | printf "%.0f" }} decisions{{ end }}.
              {{- with label "within" $info }} {{ . }}{{ end }}
              {{- with print "fairmon_incident_lost" $of | query }}{{ $field := first . | label "field" }}
                {{- if $field }} In all, {{ $field }} is about {{ template "number" (first . | value) }} worse than expected
                {{- else }} So far about {{ template "number" (first . | value) }} favourable outcomes are lost{{ end }}
                {{- with print "fairmon_incident_lost_ci_lower" $of | query }} ({{ template "number" (first . | value) }}{{ end }}
                {{- with print "fairmon_incident_lost_ci_upper" $of | query }} to {{ template "number" (first . | value) }}){{ end }}
                {{- with print "fairmon_incident_candidates" $of | query }}, among {{ first . | value | printf "%.0f" }} {{ if $field }}decisions{{ else }}that fell short{{ end }}{{ end }}.
              {{- end }}
              {{- with print "fairmon_incident_worst" $of | query }} At its worst: {{ template "number" (first . | value) }}.{{ end }}
              {{- with print "fairmon_incident_cause" $of | query }} Likeliest cause: {{ first . | label "text" }}{{ else }} No likely cause is known yet.{{ end }}
              {{- with print "fairmon_incident_alerts" $of " > 1" | query }} This event has {{ first . | value }} alerts.{{ end }}
            {{- else }}fairmon gives no present figures for this alert. See the incident.{{ end }}
            {{- with printf "group by (model) (fairmon_incident_shared{job=%q,namespace=%q,told_by=%q})" $labels.job $labels.namespace $labels.incident | query }} This also stands for the same fault in {{ len . }} more of your models:
              {{- range $place, $one := sortByLabel "model" . }}{{ if $place }},{{ end }} {{ label "model" $one }}{{ end }}.
            {{- end }}
          incident_url: &incident http://127.0.0.1:11980/incidents/{{ $labels.incident | urlquery }}
          dashboard_url: &dashboard '{{ with printf "fairmon_incident_info{job=%q,namespace=%q,incident=%q}" $labels.job $labels.namespace $labels.incident | query }}http://127.0.0.1:3000/d/{{ first . | label "charts" }}&var-job={{ $labels.job | urlquery }}&var-namespace={{ $labels.namespace | urlquery }}{{ end }}'
          runbook_url: http://127.0.0.1:11980/runbook#fairmondisparateimpactdrift

      - alert: FairmonVersionGap
        expr: fairmon:alert_firing{job=~"fairmon.*", signal="version_gap"}
        annotations:
          summary: *summary
          description: *description
          incident_url: *incident
          dashboard_url: *dashboard
          runbook_url: http://127.0.0.1:11980/runbook#fairmonversiongap

      - alert: FairmonOutcomeRate
        expr: fairmon:alert_firing{job=~"fairmon.*", signal="outcome_rate"}
        annotations:
          summary: *summary
          description: *description
          incident_url: *incident
          dashboard_url: *dashboard
          runbook_url: http://127.0.0.1:11980/runbook#fairmonoutcomerate

      - alert: FairmonMeasureGap
        expr: fairmon:alert_firing{job=~"fairmon.*", signal="measure_gap"}
        annotations:
          summary: *summary
          description: *description
          incident_url: *incident
          dashboard_url: *dashboard
          runbook_url: http://127.0.0.1:11980/runbook#fairmonmeasuregap

      - alert: FairmonGroupVolumeLow
        expr: fairmon:alert_firing{job=~"fairmon.*", signal="sample_size"}
        annotations:
          summary: *summary
          description: *description
          incident_url: *incident
          dashboard_url: *dashboard
          runbook_url: http://127.0.0.1:11980/runbook#fairmongroupvolumelow

      - alert: FairmonNoData
        expr: fairmon:alert_firing{job=~"fairmon.*", signal="no_data"}
        annotations:
          summary: *summary
          description: *description
          incident_url: *incident
          dashboard_url: *dashboard
          runbook_url: http://127.0.0.1:11980/runbook#fairmonnodata

      - alert: FairmonBelowFloor
        expr: fairmon:alert_firing{job=~"fairmon.*", signal="di_floor"}
        annotations:
          summary: *summary
          description: *description
          incident_url: *incident
          dashboard_url: *dashboard
          runbook_url: http://127.0.0.1:11980/runbook#fairmonbelowfloor

      - alert: FairmonDisparateImpactTrend
        expr: fairmon:alert_firing{job=~"fairmon.*", signal="di_trend"}
        annotations:
          summary: *summary
          description: *description
          incident_url: *incident
          dashboard_url: *dashboard
          runbook_url: http://127.0.0.1:11980/runbook#fairmondisparateimpacttrend

      - alert: FairmonGroupMixShift
        expr: fairmon:alert_firing{job=~"fairmon.*", signal="group_mix"}
        annotations:
          summary: *summary
          description: *description
          incident_url: *incident
          dashboard_url: *dashboard
          runbook_url: http://127.0.0.1:11980/runbook#fairmongroupmixshift

      - alert: FairmonScoreDrift
        expr: fairmon:alert_firing{job=~"fairmon.*", signal="score_drift"}
        annotations:
          summary: *summary
          description: *description
          incident_url: *incident
          dashboard_url: *dashboard
          runbook_url: http://127.0.0.1:11980/runbook#fairmonscoredrift

      - alert: FairmonReviewersDiverge
        expr: fairmon:alert_firing{job=~"fairmon.*", signal="review_agreement"}
        annotations:
          summary: *summary
          description: *description
          incident_url: *incident
          dashboard_url: *dashboard
          runbook_url: http://127.0.0.1:11980/runbook#fairmonreviewersdiverge

      - alert: FairmonErrorRateGap
        expr: fairmon:alert_firing{job=~"fairmon.*", signal="error_rate_gap"}
        annotations:
          summary: *summary
          description: *description
          incident_url: *incident
          dashboard_url: *dashboard
          runbook_url: http://127.0.0.1:11980/runbook#fairmonerrorrategap

      - alert: FairmonDataQuality
        expr: fairmon:alert_firing{job=~"fairmon.*", signal="data_quality"}
        annotations:
          summary: *summary
          description: *description
          incident_url: *incident
          dashboard_url: *dashboard
          runbook_url: http://127.0.0.1:11980/runbook#fairmondataquality

      # Its label is `ended`, so that one edit sends one ticket. The model may be gone too.
      - alert: FairmonNoLongerWatched
        expr: |
          group by (job, namespace, model, ended, headline) (
            label_replace(fairmon_incident_unwatched{job=~"fairmon.*"}, "ended", "$1", "incident", "(.*)")
          )
            * on (job, namespace, model) group_left (owner) topk by (job, namespace, model) (1,
              last_over_time(fairmon:model_owner{job=~"fairmon.*"}[3h])
            )
        labels:
          severity: ticket
        annotations:
          summary: "{{ $labels.model }}: an open incident is no longer watched"
          description: '"{{ $labels.headline }}" ended by a change of settings. It has not been seen to recover.'
          incident_url: http://127.0.0.1:11980/incidents/{{ $labels.ended | urlquery }}
          runbook_url: http://127.0.0.1:11980/runbook#fairmonnolongerwatched

      - alert: FairmonDrill
        expr: |
          group by (job, namespace, model, incident, sender) (fairmon_drill{job=~"fairmon.*"})
            * on (job, namespace, model) group_left (owner) fairmon:model_owner{job=~"fairmon.*"}
        labels:
          severity: page
        annotations:
          summary: "TEST: a drill for {{ $labels.model }}. Nothing is wrong"
          description: "{{ $labels.sender }} is testing that its pages reach {{ $labels.owner }}."
          runbook_url: http://127.0.0.1:11980/runbook#fairmondrill

      - record: fairmon:groups_judged
        expr: |
          fairmon:model_owner{job=~"fairmon.*"} * on (job, namespace, model) group_left ()
            count by (job, namespace, model) (
              fairmon_state{job=~"fairmon.*", signal=~"di_drift|measure_gap", state!~"learning|too_few|undefined|stale"}
            )
          or 0 * fairmon:model_owner{job=~"fairmon.*"}

      - alert: FairmonCannotTell
        expr: |
          max_over_time(fairmon:groups_judged{job=~"fairmon.*"}[1w]) == 0
          and fairmon:groups_judged{job=~"fairmon.*"}
          and max_over_time(fairmon:groups_judged{job=~"fairmon.*"}[1d] offset 1w)
        labels:
          severity: ticket
        annotations:
          summary: "{{ $labels.model }}: no group could be judged for a week"
          description: A change in this model would not page. Its page says why, for each group.
          runbook_url: http://127.0.0.1:11980/runbook#fairmoncannottell

  - name: fairmon-health
    rules:
      # Also when the targets have left service discovery, or were never in it.
      - alert: FairmonDown
        expr: |
          group by (job, namespace) (max_over_time(up{job=~"fairmon.*"}[1d]))
            unless on (job, namespace) up{job=~"fairmon.*"} == 1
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
          # Only your own copy of the runbook can be read while fairmon is down.
          runbook_url: http://127.0.0.1:11980/runbook#fairmondown

      - alert: FairmonStuck
        expr: |
          max by (job, namespace) (
            time() - (
              fairmon_last_evaluation_timestamp_seconds{job=~"fairmon.*"} > 0
              or fairmon_start_time_seconds{job=~"fairmon.*"}
            ) > 3 * fairmon_evaluate_every_seconds{job=~"fairmon.*"}
          )
        for: 2m
        labels:
          severity: page
        annotations:
          summary: "fairmon has stopped evaluating: its results are old"
          description: "No evaluation has succeeded for {{ $value | humanizeDuration }}."
          runbook_url: http://127.0.0.1:11980/runbook#fairmonstuck

      # It waits longer than FairmonStoreDown, which inhibits it.
      - alert: FairmonModelFailing
        expr: min by (job, namespace, model) (fairmon_model_evaluation_ok{job=~"fairmon.*"}) == 0
        for: 3m
        labels:
          severity: page
        annotations:
          summary: "{{ $labels.model }}: its evaluation fails, so it is not being watched"
          description: The model's page and the log have the error. Its decisions are still counted.
          runbook_url: http://127.0.0.1:11980/runbook#fairmonmodelfailing

      - alert: FairmonStoreDown
        expr: min by (job, namespace) (fairmon_store_up{job=~"fairmon.*"}) == 0
        for: 2m
        labels:
          severity: page
        annotations:
          summary: "fairmon cannot use its store: nothing is being counted"
          description: Records wait in Kafka, and HTTP clients are told to retry.
          runbook_url: http://127.0.0.1:11980/runbook#fairmonstoredown

      - alert: FairmonKafkaDown
        expr: min by (job, namespace) (fairmon_kafka_up{job=~"fairmon.*"}) == 0
        for: 2m
        labels:
          severity: page
        annotations:
          summary: "fairmon cannot read from Kafka: no alert can start or end"
          description: It reconnects by itself, and resumes from its stored offsets.
          runbook_url: http://127.0.0.1:11980/runbook#fairmonkafkadown

      - alert: FairmonBehind
        expr: max by (job, namespace) (fairmon_event_time_lag_seconds{job=~"fairmon.*"}) > 300
        for: 10m
        labels:
          severity: page
        annotations:
          summary: "fairmon is behind the stream: no alert can start or end"
          description: |-
            Counting is {{ $value | humanizeDuration }} behind.
            {{- if printf `fairmon_kafka_client_info{job=%q,namespace=%q,client="kafka-python"}` $labels.job $labels.namespace | query }} With `client: confluent` under `source.kafka`, fairmon reads about three times faster. It needs the `confluent` extra.{{ end }}
          runbook_url: http://127.0.0.1:11980/runbook#fairmonbehind

      # On a quiet topic every partition has long pauses: this one's must be ten times the usual.
      - alert: FairmonPartitionSilent
        expr: |
          min by (job, namespace, topic, partition) (fairmon_kafka_partition_silent_seconds{job=~"fairmon.*"}) > 900
          > on (job, namespace, topic) group_left ()
          10 * min by (job, namespace, topic) (fairmon_kafka_partition_silent_seconds{job=~"fairmon.*"})
            * count by (job, namespace, topic) (count by (job, namespace, topic, partition) (fairmon_kafka_partition_silent_seconds{job=~"fairmon.*"}))
        for: 15m
        labels:
          severity: ticket
        annotations:
          summary: "Partition {{ $labels.partition }} of {{ $labels.topic }} is silent while others flow"
          description: "It has had no record for {{ $value | humanizeDuration }}."
          runbook_url: http://127.0.0.1:11980/runbook#fairmonpartitionsilent

      - alert: FairmonKafkaGap
        expr: time() - max by (job, namespace, topic, kind) (fairmon_kafka_last_gap_timestamp_seconds{job=~"fairmon.*"}) < 86400
        labels:
          severity: ticket
        annotations:
          summary: "Records of {{ $labels.topic }} may be missing from the counts ({{ $labels.kind }})"
          description: Kafka no longer had the offset at which fairmon was to go on.
          runbook_url: http://127.0.0.1:11980/runbook#fairmonkafkagap

      - alert: FairmonDeadLettersLost
        expr: sum by (job, namespace) (increase(fairmon_dead_letters_lost_total{job=~"fairmon.*"}[1h])) > 0
        labels:
          severity: ticket
        annotations:
          summary: Rejected records are not reaching the dead-letter topic
          description: About {{ printf "%.0f" $value }} were not copied in the last hour. Counting goes on.
          runbook_url: http://127.0.0.1:11980/runbook#fairmondeadletterslost

      - alert: FairmonEvaluationsFailing
        expr: max by (job, namespace) (increase(fairmon_evaluation_failures_total{job=~"fairmon.*"}[30m])) >= 3
        for: 5m
        labels:
          severity: ticket
        annotations:
          summary: Some of fairmon's evaluations fail
          description: 'About {{ printf "%.0f" $value }} failed in 30 minutes. The log has the error.'
          runbook_url: http://127.0.0.1:11980/runbook#fairmonevaluationsfailing

      - alert: FairmonSettingsRefused
        expr: min by (job, namespace) (fairmon_settings_reload_ok{job=~"fairmon.*"}) == 0
        for: 5m
        labels:
          severity: ticket
        annotations:
          summary: fairmon refused its new settings and runs on the old ones
          description: It will not start again until the file is right. The log names the key.
          runbook_url: http://127.0.0.1:11980/runbook#fairmonsettingsrefused

      # A rolling change of settings is over well within the wait.
      - alert: FairmonSettingsDisagree
        expr: min by (job, namespace) (fairmon_settings_agree{job=~"fairmon.*"}) == 0
        for: 15m
        labels:
          severity: ticket
        annotations:
          summary: fairmon's replicas run on different settings
          description: Nothing is lost. All of them count every model that any of them has.
          runbook_url: http://127.0.0.1:11980/runbook#fairmonsettingsdisagree

      - alert: FairmonReplicaDown
        expr: |
          count by (job, namespace) (up{job=~"fairmon.*"} == 0)
            and on (job, namespace) up{job=~"fairmon.*"} == 1
        for: 10m
        labels:
          severity: ticket
        annotations:
          summary: A replica of fairmon is down
          description: "Replicas down: {{ $value }}. The others have taken over."
          runbook_url: http://127.0.0.1:11980/runbook#fairmonreplicadown

      - alert: FairmonRestarting
        expr: max by (job, namespace) (changes(fairmon_start_time_seconds{job=~"fairmon.*"}[30m])) >= 3
        labels:
          severity: ticket
        annotations:
          summary: fairmon keeps restarting
          description: "It started {{ $value }} times in 30 minutes."
          runbook_url: http://127.0.0.1:11980/runbook#fairmonrestarting
