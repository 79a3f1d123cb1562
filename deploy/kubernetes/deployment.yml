# Made from helm/fairmon/templates/deployment.yaml by scripts/generate.py.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: fairmon
  labels:
    app.kubernetes.io/name: fairmon
spec:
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
          image: registry.invalid/fairmon:0.3.0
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
            limits:
              memory: 2Gi
            requests:
              cpu: 500m
              memory: 512Mi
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
