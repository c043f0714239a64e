apiVersion: keda.sh/v1alpha1
kind: ScaledObject
metadata:
  name: pustream
  labels:
    app.kubernetes.io/name: pustream
spec:
  scaleTargetRef: {apiVersion: apps/v1, kind: StatefulSet, name: pustream}
  minReplicaCount: 1 # the workers report the lag, so one has to run
  maxReplicaCount: 6 # no more than the input topics have partitions
  advanced:
    horizontalPodAutoscalerConfig:
      behavior: # every change of size is a rebalance
        scaleUp:
          stabilizationWindowSeconds: 120
        scaleDown:
          stabilizationWindowSeconds: 900
          policies:
            - {type: Pods, value: 1, periodSeconds: 300}
  triggers: # add a namespace to both queries if you run several
    # A replica for every 100,000 records that wait.
    - type: prometheus
      metadata:
        serverAddress: http://prometheus-operated.monitoring:9090
        query: sum(max by (topic, partition) (pustream_consumer_lag_records{job="pustream"}))
        threshold: "100000"
    # Lag is zero whenever the replicas keep up, however hard they work, so it cannot say when to shrink.
    # This keeps a replica for every 10,000 records a second: see Sizing in docs/benchmarks.md.
    - type: prometheus
      metadata:
        serverAddress: http://prometheus-operated.monitoring:9090
        query: sum(rate(pustream_records_consumed_total{job="pustream"}[5m]))
        threshold: "10000"
