# Kafka, fairmon, Prometheus, Alertmanager and Grafana on simulated traffic. See docs/deploy.md.
name: fairmon

x-fairmon: &fairmon
  build: {context: ., dockerfile: deploy/Dockerfile}
  init: true
  read_only: true
  tmpfs: [/tmp]
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  environment:
    FAIRMON_TOKEN: ${FAIRMON_TOKEN:?put a secret of 16 or more characters in .env; see docs/deploy.md}
  volumes:
    - ./deploy/compose:/etc/fairmon:ro
    - fairmon:/var/lib/fairmon

x-probe: &probe
  interval: 5s
  timeout: 10s
  retries: 5
  start_period: 60s

services:
  kafka:
    image: apache/kafka:4.3.0
    restart: unless-stopped
    ports: ["127.0.0.1:9092:9092"]
    environment:
      KAFKA_NODE_ID: 1
      KAFKA_PROCESS_ROLES: broker,controller
      KAFKA_LISTENERS: NETWORK://:19092,HOST://:9092,CONTROLLER://:29093
      KAFKA_ADVERTISED_LISTENERS: NETWORK://kafka:19092,HOST://127.0.0.1:9092
      KAFKA_LISTENER_SECURITY_PROTOCOL_MAP: NETWORK:PLAINTEXT,HOST:PLAINTEXT,CONTROLLER:PLAINTEXT
      KAFKA_INTER_BROKER_LISTENER_NAME: NETWORK
      KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
      KAFKA_CONTROLLER_QUORUM_VOTERS: 1@kafka:29093
      KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_MIN_ISR: 1
      KAFKA_LOG_DIRS: /var/lib/kafka/data
    volumes: [kafka:/var/lib/kafka/data]
    healthcheck:
      <<: *probe
      test: /opt/kafka/bin/kafka-topics.sh --bootstrap-server kafka:19092 --list
      interval: 30s
      timeout: 30s

  topic:
    image: apache/kafka:4.3.0
    entrypoint: /opt/kafka/bin/kafka-topics.sh
    command: --bootstrap-server kafka:19092 --create --if-not-exists --topic decisions --partitions 3
    depends_on:
      kafka: {condition: service_healthy}

  history:
    <<: *fairmon
    command: simulate --config /etc/fairmon/fairmon.yml --history
    depends_on:
      topic: {condition: service_completed_successfully}

  # These two give a new Prometheus the same past, so that the dashboards do not open empty.
  past:
    <<: *fairmon
    command: history --config /etc/fairmon/fairmon.yml --from 4w --to now -o history.om
    depends_on:
      history: {condition: service_completed_successfully}

  past-blocks:
    image: prom/prometheus:v3.13.2
    entrypoint: /bin/sh
    command: >-
      -c "test -e /prometheus/wal || promtool tsdb create-blocks-from openmetrics
      --max-block-duration=744h /fairmon/history.om /prometheus"
    volumes: [fairmon:/fairmon:ro, prometheus:/prometheus]
    depends_on:
      past: {condition: service_completed_successfully}

  # It goes on from where the history ends, so fairmon finds no gap between the two.
  traffic:
    <<: *fairmon
    restart: unless-stopped
    command: simulate --config /etc/fairmon/fairmon.yml --fall-after 5m
    depends_on:
      history: {condition: service_completed_successfully}

  fairmon:
    <<: *fairmon
    restart: unless-stopped
    stop_grace_period: 15s
    ports: ["127.0.0.1:11980:11980"]
    depends_on:
      traffic: {condition: service_started}
    healthcheck:
      <<: *probe
      test: [CMD, python, -c, "import urllib.request as r; r.urlopen('http://127.0.0.1:11980/readyz')"]

  prometheus:
    image: prom/prometheus:v3.13.2
    restart: unless-stopped
    command:
      - --config.file=/etc/prometheus/prometheus.yml
      - --storage.tsdb.path=/prometheus
      - --storage.tsdb.retention.time=90d
      - --web.external-url=http://127.0.0.1:9090
      # By default, a page from any origin may read its API.
      - --web.cors.origin=http://127\.0\.0\.1:9090
    ports: ["127.0.0.1:9090:9090"]
    secrets: [fairmon_token]
    volumes:
      - ./deploy/prometheus:/etc/prometheus:ro
      - prometheus:/prometheus
    # Or it would page that fairmon is down, if Kafka were slow to start.
    depends_on:
      fairmon: {condition: service_healthy}
      past-blocks: {condition: service_completed_successfully}
    healthcheck:
      <<: *probe
      test: wget -q -O /dev/null http://127.0.0.1:9090/-/ready

  # No port: its API would let any web page set a silence. Grafana shows it, behind a password.
  alertmanager:
    image: prom/alertmanager:v0.34.0
    restart: unless-stopped
    volumes:
      - ./deploy/alertmanager:/etc/alertmanager:ro
      - alertmanager:/alertmanager
    healthcheck:
      <<: *probe
      test: wget -q -O /dev/null http://127.0.0.1:9093/-/ready

  pager:
    <<: *fairmon
    restart: unless-stopped
    entrypoint: python /etc/fairmon/pager.py 0.0.0.0 8080
    environment: {}
    volumes: [./deploy/compose:/etc/fairmon:ro]

  grafana:
    image: grafana/grafana:13.1.3
    restart: unless-stopped
    ports: ["127.0.0.1:3000:3000"]
    environment:
      GF_SECURITY_ADMIN_PASSWORD: ${GRAFANA_PASSWORD:?put a password in .env; see docs/deploy.md}
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/grafana/dashboards/overview.json
      GF_ANALYTICS_REPORTING_ENABLED: "false"
    volumes:
      - ./grafana/provisioning/dashboards:/etc/grafana/provisioning/dashboards:ro
      - ./deploy/compose/datasources.yml:/etc/grafana/provisioning/datasources/fairmon.yml:ro
      - ./grafana/dashboards:/etc/grafana/dashboards:ro
      - grafana:/var/lib/grafana
    healthcheck:
      <<: *probe
      test: wget -q -O /dev/null http://127.0.0.1:3000/api/health

secrets:
  fairmon_token: {environment: FAIRMON_TOKEN}

volumes:
  alertmanager:
  fairmon:
  grafana:
  kafka:
  prometheus:
