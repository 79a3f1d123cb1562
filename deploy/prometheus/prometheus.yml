global:
  scrape_interval: 15s
  evaluation_interval: 15s

rule_files:
  - rules.yml

alerting:
  alertmanagers:
    - static_configs:
        - targets: [alertmanager:9093]

scrape_configs:
  # The rules expect a job name that starts with "fairmon".
  - job_name: fairmon
    authorization:
      credentials_file: /run/secrets/fairmon_token
    static_configs:
      - targets: [fairmon:11980]
