{{- with .Values.settings }}
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ include "fairmon.name" $ }}
  labels:
    {{- include "fairmon.selector" $ | nindent 4 }}
data:
  fairmon.yml: {{ toJson . }}
{{- end }}
