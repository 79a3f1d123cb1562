apiVersion: v1
kind: Service
metadata:
  # Prometheus takes this as the job name, which the rules expect to start with "fairmon".
  name: {{ include "fairmon.name" . }}
  labels:
    {{- include "fairmon.selector" . | nindent 4 }}
spec:
  selector:
    {{- include "fairmon.selector" . | nindent 4 }}
  ports:
    - name: http
      port: 11980
      targetPort: http
