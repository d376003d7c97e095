# The Prometheus of compose.yaml. The alerts and the dashboard rely on the names of the first two jobs.
global:
  scrape_interval: 10s
  evaluation_interval: 10s

rule_files: [alerts.yml]

scrape_configs:
  - job_name: terse-node
    static_configs:
      - targets: ["node-1:9000", "node-2:9000", "node-3:9000"]
  - job_name: terse-router
    static_configs:
      - targets: ["router-1:9000", "router-2:9000"]
  - job_name: balancer
    static_configs:
      - targets: ["balancer:9000"]
