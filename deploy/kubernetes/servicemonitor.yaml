apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: pustream
  labels: # add any label that your Prometheus selects monitors by, such as `release`
    app.kubernetes.io/name: pustream
spec:
  selector:
    matchLabels:
      app.kubernetes.io/name: pustream
  endpoints:
    - port: metrics
      interval: 15s
      relabelings:
        # A pod's address changes when it is replaced; its name does not.
        - sourceLabels: [__meta_kubernetes_pod_name]
          targetLabel: instance
