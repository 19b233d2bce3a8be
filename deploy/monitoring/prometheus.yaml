# For Compose. In Kubernetes, scrape the gateways by their pods' annotations and load rules.yaml.
global:
  scrape_interval: 15s
  evaluation_interval: 15s
rule_files: [rules.yaml]
scrape_configs:
  - job_name: hintfarm
    static_configs:
      - targets: ["gateway:7412"]
