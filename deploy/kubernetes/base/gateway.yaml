apiVersion: v1
kind: Service
metadata:
  name: gateway
spec:
  selector: {app.kubernetes.io/component: gateway}
  ports:
    - {name: grpc, port: 7411, targetPort: grpc}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: gateway
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {app.kubernetes.io/component: gateway}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: gateway
spec:
  replicas: 2
  strategy:
    rollingUpdate: {maxUnavailable: 0}
  selector:
    matchLabels: {app.kubernetes.io/component: gateway}
  template:
    metadata:
      labels: {app.kubernetes.io/component: gateway}
      annotations:
        prometheus.io/scrape: "true"
        prometheus.io/port: "7412"
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        fsGroup: 10001
        seccompProfile: {type: RuntimeDefault}
      # Longer than HINTFARM_DRAIN_SECONDS.
      terminationGracePeriodSeconds: 30
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {app.kubernetes.io/component: gateway}
      containers:
        - name: gateway
          image: hintfarm
          args: [hintfarm, gateway]
          envFrom:
            - secretRef: {name: redis-client}
            - secretRef: {name: blob-store}
          env:
            - {name: HINTFARM_BLOB_STORE_SIZE, value: 50GiB}
            - {name: HINTFARM_LISTEN, value: "0.0.0.0:7411"}
            - {name: HINTFARM_ADMIN_LISTEN, value: "0.0.0.0:7412"}
            - {name: HINTFARM_GATEWAY_TLS_CERT, value: /secrets/tls.crt}
            - {name: HINTFARM_GATEWAY_TLS_KEY, value: /secrets/tls.key}
            - {name: HINTFARM_TENANTS, value: /secrets/tenants.toml}
            - {name: HINTFARM_DRAIN_SECONDS, value: "20"}
          ports:
            - {name: grpc, containerPort: 7411}
            - {name: admin, containerPort: 7412}
          # Over HTTP, because the kubelet's gRPC probe cannot speak TLS.
          readinessProbe:
            httpGet: {path: /readyz, port: admin}
            periodSeconds: 2
          livenessProbe:
            httpGet: {path: /healthz, port: admin}
            timeoutSeconds: 5
            failureThreshold: 6
          resources:
            requests: {cpu: 500m, memory: 256Mi}
            limits: {memory: 1Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: secrets, mountPath: /secrets, readOnly: true}
            - {name: tmp, mountPath: /tmp}
      volumes:
        - name: secrets
          secret: {secretName: gateway, defaultMode: 0440}
        - name: tmp
          emptyDir: {sizeLimit: 1Gi}
