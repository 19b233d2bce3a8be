apiVersion: v1
kind: Namespace
metadata:
  name: hintfarm
  labels:
    pod-security.kubernetes.io/enforce: restricted
