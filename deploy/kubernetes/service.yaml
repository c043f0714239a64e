apiVersion: v1
kind: Service
metadata:
  name: pustream # also the `job` label in Prometheus
  labels:
    app.kubernetes.io/name: pustream
spec:
  clusterIP: None
  publishNotReadyAddresses: true # a worker's metrics matter most when it is not ready
  selector:
    app.kubernetes.io/name: pustream
  ports:
    - {name: metrics, port: 9464, targetPort: metrics}
