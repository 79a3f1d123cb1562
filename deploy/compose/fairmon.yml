# The settings of docker-compose.yml's fairmon. The model is the one that `fairmon simulate` sends.
source:
  kafka:
    bootstrap_servers: kafka:19092
    topics: [decisions]
    client: confluent
listen: 0.0.0.0:11980
token: ${FAIRMON_TOKEN}
grafana_url: http://127.0.0.1:3000
windows: [5m, 1h, 1d, 7d]
models:
  - name: credit_score_v2
    owner: ml_platform_team
    match: {model: credit_score_v2}
    fields: {time: ts, id: id, version: version, score: score}
    outcome: {field: decision, favorable: [approved]}
    attributes:
      - {field: city_tier, reference: tier_1}
      - {field: gender, reference: male}
      - {field: age, bins: [25, 62]}
    strata: [income_band]
    truth: {field: repaid, favorable: [1]}
    review:
      verdict: {field: review_verdict, favorable: [approved]}
      rating: review_rating
    history: 3w
