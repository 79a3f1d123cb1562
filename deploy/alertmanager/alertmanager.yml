route:
  receiver: default
receivers:
  - name: default
