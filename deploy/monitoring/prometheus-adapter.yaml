# Values for the prometheus-adapter Helm chart, which hands the backlog of rules.yaml to the autoscaler.
rules:
  external:
    - seriesQuery: hintfarm:backlog
      resources:
        overrides:
          namespace: {resource: namespace}
      name: {as: hintfarm_backlog}
      metricsQuery: sum(<<.Series>>{<<.LabelMatchers>>})
