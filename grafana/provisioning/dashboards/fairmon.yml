apiVersion: 1
providers:
  - name: fairmon
    folder: fairmon
    type: file
    options:
      path: /etc/grafana/dashboards
