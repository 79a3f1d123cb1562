{{- if .Values.prometheus.enabled }}
{{- $url := trimSuffix "/" .Values.url }}
{{- $runbook := .Values.runbookUrl | default (print $url "/runbook") }}
{{- $rules := .Files.Get "files/rules.yml"
  | replace "http://127.0.0.1:11980/incidents" (print $url "/incidents")
  | replace "http://127.0.0.1:11980/runbook" $runbook
  | replace "http://127.0.0.1:3000" (trimSuffix "/" .Values.grafanaUrl) }}
{{- if not .Values.grafanaUrl }}
{{- $rules = regexReplaceAll "(?m)^ *dashboard_url: .*\n" $rules "" }}
{{- end }}
{{- if not .Values.runbookUrl }}
{{- $rules = regexReplaceAll "(?m)^ *#.*\n *runbook_url: .*#fairmondown\n" $rules "" }}
{{- end }}
{{- if .Values.prometheus.thisInstallOnly }}
{{- $install := printf "job=%q, namespace=%q" (include "fairmon.name" .) .Release.Namespace }}
{{- $rules = replace `job=~"fairmon.*"` $install $rules }}
{{- end }}
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: {{ include "fairmon.name" . }}
  labels:
    {{- include "fairmon.monitoringLabels" . | nindent 4 }}
spec:
  {{- $rules | trim | nindent 2 }}
{{- end }}
