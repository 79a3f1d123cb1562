# Holds a step of an Argo Rollout until fairmon has a verdict on the new version.
# It needs Argo Rollouts 1.8 or newer, for consecutiveSuccessLimit.
apiVersion: argoproj.io/v1alpha1
kind: AnalysisTemplate
metadata:
  name: fairmon-version-gap
spec:
  args:
    - name: prometheus # its address
    - name: namespace # fairmon's own
    - name: job
      value: fairmon
    - name: model
    - name: version # the new one, as the decisions spell it
  metrics:
    - name: version-gap
      interval: 5m
      # Worse for any group: abort at once.
      failureCondition: result[0] == 2
      failureLimit: 0
      # No worse for every group: go on.
      successCondition: result[0] == 0
      consecutiveSuccessLimit: 1
      # Otherwise ask again. After three days, pause the rollout for a person to decide.
      inconclusiveLimit: 864
      # A step's analysis must end. One more than that limit, so that it ends by pausing.
      count: 865
      # Without Prometheus, Argo asks again every ten seconds. Let it do so for three days too.
      consecutiveErrorLimit: 25920
      provider:
        prometheus:
          address: "{{args.prometheus}}"
          # No verdict, or one from a replica that has stopped evaluating, is inconclusive.
          query: |
            max(
              (
                2 * (fairmon_version_verdict{job="{{args.job}}", namespace="{{args.namespace}}", model="{{args.model}}", new="{{args.version}}", verdict="worse"} == 1)
                or 1 * (fairmon_version_verdict{job="{{args.job}}", namespace="{{args.namespace}}", model="{{args.model}}", new="{{args.version}}", verdict="inconclusive"} == 1)
                or 0 * (fairmon_version_verdict{job="{{args.job}}", namespace="{{args.namespace}}", model="{{args.model}}", new="{{args.version}}", verdict="no_worse"} == 1)
              )
              and on (job, namespace, instance)
              time() - fairmon_last_evaluation_timestamp_seconds < 60 + 3 * fairmon_evaluate_every_seconds
            )
            or vector(1)
