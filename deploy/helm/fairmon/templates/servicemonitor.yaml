{{- if .Values.prometheus.enabled }}
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: {{ include "fairmon.name" . }}
  labels:
    {{- include "fairmon.monitoringLabels" . | nindent 4 }}
spec:
  selector:
    matchLabels:
      {{- include "fairmon.selector" . | nindent 6 }}
  endpoints:
    - port: http
      interval: {{ .Values.prometheus.interval }}
      {{- with .Values.prometheus.metricRelabelings }}
      metricRelabelings:
        {{- toYaml . | nindent 8 }}
      {{- end }}
      authorization:
        credentials:
          name: {{ include "fairmon.secret" . }}
          key: FAIRMON_TOKEN
{{- end }}
