# A farm in the namespace `hintfarm`. See docs/operations.md.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: hintfarm
resources:
  - namespace.yaml
  - network.yaml
  - redis.yaml
  - blobs.yaml
  - gateway.yaml
  - ../worker
  - ../../secrets
labels:
  - pairs: {app.kubernetes.io/name: hintfarm}
    includeTemplates: true
