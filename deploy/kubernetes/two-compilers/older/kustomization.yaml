apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: hintfarm
resources: [../../worker]
nameSuffix: -3-13
images:
  - {name: hintfarm, newName: hintfarm-iree-3.13}
labels:
  - pairs: {hintfarm/iree: "3.13"}
    includeSelectors: true
  - pairs: {app.kubernetes.io/name: hintfarm}
    includeTemplates: true
patches:
  - target: {kind: HorizontalPodAutoscaler}
    patch: |
      - {op: replace, path: /spec/metrics/0/external/metric/selector/matchLabels/iree, value: "3.13"}
