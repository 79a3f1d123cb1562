{{/*
The name of every object. Prometheus takes the Service's name as the job's, and the rules expect
that to start with "fairmon".
*/}}
{{- define "fairmon.name" -}}
{{ if not (hasPrefix "fairmon" .Release.Name) }}fairmon-{{ end }}{{ .Release.Name | replace "." "-" }}
{{- end }}

{{- define "fairmon.selector" -}}
app.kubernetes.io/name: {{ include "fairmon.name" . }}
{{- end }}

{{- define "fairmon.secret" -}}
{{ .Values.secret | default (include "fairmon.name" .) }}
{{- end }}

{{- define "fairmon.monitoringLabels" -}}
{{ include "fairmon.selector" . }}
{{- range $name, $value := .Values.prometheus.labels }}
{{ $name }}: {{ $value | quote }}
{{- end }}
{{- end }}
