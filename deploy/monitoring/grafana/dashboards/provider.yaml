apiVersion: 1
providers:
  - name: hintfarm
    options: {path: /etc/grafana/provisioning/dashboards}
