global:
  scrape_interval: 30s # as `timeInterval` in Grafana's data source
  evaluation_interval: 1m

rule_files:
  - alerts.yml

scrape_configs:
  # `soakd export openmetrics` gives the history this job and instance, unless told otherwise.
  - job_name: soakd
    static_configs:
      - targets: ["127.0.0.1:9730"]
