apiVersion: 1
providers:
  - name: soakd
    folder: soakd
    type: file
    options:
      path: /etc/grafana/dashboards/soakd
