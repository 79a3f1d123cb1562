{{- if .Values.dashboards.enabled }}
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ include "fairmon.name" . }}-dashboards
  labels:
    {{- include "fairmon.selector" . | nindent 4 }}
    {{- range $name, $value := .Values.dashboards.labels }}
    {{ $name }}: {{ $value | quote }}
    {{- end }}
data:
  {{- $url := trimSuffix "/" .Values.url }}
  {{- range $path, $text := .Files.Glob "files/dashboards/*.json" }}
  fairmon-{{ base $path }}: {{ toString $text | replace "http://127.0.0.1:11980" $url | quote }}
  {{- end }}
{{- end }}
