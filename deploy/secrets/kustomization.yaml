# Run create.sh first. A secret's name ends in a hash of its content, so a change restarts the pods that use it.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
secretGenerator:
  - name: gateway
    files: [generated/tls.crt, generated/tls.key, generated/tenants.toml]
  - name: redis-auth
    files: [generated/redis-auth.conf]
  - name: redis-client
    envs: [generated/redis.env]
  - name: blob-store
    envs: [generated/blob-store.env]
