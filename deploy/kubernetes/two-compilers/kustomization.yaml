# The base, and beside it workers with IREE 3.13 for requests that pin that release.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: hintfarm
resources: [../base, older]
