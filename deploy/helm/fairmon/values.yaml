image:
  # Build it from deploy/Dockerfile and push it to a registry of your own.
  repository: registry.invalid/fairmon
  # Default: the chart's appVersion.
  tag: ""
  pullSecrets: []

# Replicas share one consumer group and one PostgreSQL.
replicas: 2

# The text of fairmon's settings: --set-file settings=fairmon.yml
# Without it, make a ConfigMap of the install's name that has the key fairmon.yml.
settings: ""

# A Secret with FAIRMON_TOKEN, FAIRMON_SECRET and whatever else the settings name as ${NAME}.
# Default: the install's name.
secret: ""

# Where a browser reaches fairmon. Alerts link to it.
url: http://127.0.0.1:11980
# Your own copy of the runbook. Default: the one that fairmon serves.
runbookUrl: ""
# Where a browser reaches Grafana. If it is given, alerts link to their charts.
grafanaUrl: ""

dashboards:
  # A ConfigMap for Grafana's sidecar. The dashboards serve every install, so one may bring them.
  enabled: true
  labels:
    grafana_dashboard: "1"

prometheus:
  # The ServiceMonitor and the PrometheusRule, which need the Prometheus Operator.
  enabled: true
  # kube-prometheus-stack loads only objects whose label `release` is its own release's name.
  labels:
    release: kube-prometheus-stack
  interval: 15s
  # To drop series that you do not chart. The manual says which ones the rules need.
  metricRelabelings: []
  # The rules watch this install alone, so that each install has its own links, and is reported as
  # down even if it never started. If false, they watch every job whose name starts with "fairmon".
  thisInstallOnly: true

resources:
  requests: {cpu: 500m, memory: 512Mi}
  limits: {memory: 2Gi}
serviceAccountName: ""
podAnnotations: {}
nodeSelector: {}
tolerations: []
# For files that the settings name, such as Kafka's certificates.
volumes: []
volumeMounts: []
