# Needs the ConfigMap and the Secret named fairmon: see docs/deploy.md.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: fairmon
  labels:
    app.kubernetes.io/name: fairmon
spec:
  # Replicas share one consumer group and one PostgreSQL.
  replicas: 2
  selector:
    matchLabels:
      app.kubernetes.io/name: fairmon
  template:
    metadata:
      labels:
        app.kubernetes.io/name: fairmon
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      terminationGracePeriodSeconds: 30
      securityContext:
        runAsNonRoot: true
        seccompProfile:
          type: RuntimeDefault
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              app.kubernetes.io/name: fairmon
      containers:
        - name: fairmon
          # Build it from deploy/Dockerfile and push it to a registry of your own.
          image: registry.invalid/fairmon:0.1.0
          args: [run, --config, /etc/fairmon/fairmon.yml]
          envFrom:
            - secretRef:
                name: fairmon
          ports:
            - name: http
              containerPort: 11980
          startupProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 2
            failureThreshold: 90
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            timeoutSeconds: 5
            failureThreshold: 6
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            timeoutSeconds: 5
          resources:
            requests: {cpu: 500m, memory: 512Mi}
            limits: {memory: 2Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          volumeMounts:
            - {name: settings, mountPath: /etc/fairmon, readOnly: true}
            - {name: tmp, mountPath: /tmp}
      volumes:
        - name: settings
          configMap:
            name: fairmon
        - name: tmp
          emptyDir: {}
