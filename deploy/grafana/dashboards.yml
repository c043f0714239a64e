apiVersion: 1
providers:
  - name: pustream
    type: file
    options:
      path: /etc/grafana/dashboards
