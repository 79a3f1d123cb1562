# Made from helm/fairmon/templates/servicemonitor.yaml by scripts/generate.py.
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: fairmon
  labels:
    app.kubernetes.io/name: fairmon
    release: "kube-prometheus-stack"
spec:
  selector:
    matchLabels:
      app.kubernetes.io/name: fairmon
  endpoints:
    - port: http
      interval: 15s
      authorization:
        credentials:
          name: fairmon
          key: FAIRMON_TOKEN
