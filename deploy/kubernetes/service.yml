# Made from helm/fairmon/templates/service.yaml by scripts/generate.py.
apiVersion: v1
kind: Service
metadata:
  # Prometheus takes this as the job name, which the rules expect to start with "fairmon".
  name: fairmon
  labels:
    app.kubernetes.io/name: fairmon
spec:
  selector:
    app.kubernetes.io/name: fairmon
  ports:
    - name: http
      port: 11980
      targetPort: http
