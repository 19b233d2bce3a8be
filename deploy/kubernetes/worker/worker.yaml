apiVersion: apps/v1
kind: Deployment
metadata:
  name: worker
spec:
  strategy:
    rollingUpdate: {maxUnavailable: 0}
  selector:
    matchLabels: {app.kubernetes.io/component: worker, hintfarm/iree: "3.14"}
  template:
    metadata:
      labels: {app.kubernetes.io/component: worker, hintfarm/iree: "3.14"}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        fsGroup: 10001
        seccompProfile: {type: RuntimeDefault}
      # A running step may finish first. One that takes longer is run again by another worker.
      terminationGracePeriodSeconds: 300
      containers:
        - name: worker
          image: hintfarm
          args: [hintfarm, worker]
          envFrom:
            - secretRef: {name: redis-client}
            - secretRef: {name: blob-store}
          env:
            - {name: HINTFARM_SLOTS, value: "2"}
            - {name: HINTFARM_MEMORY_LIMIT, value: 4GiB}
            - {name: HINTFARM_SCRATCH, value: /scratch}
            - {name: HINTFARM_HEALTH_FILE, value: /tmp/healthy}
          readinessProbe:
            exec:
              command: &healthy [sh, -c, "find /tmp/healthy -mmin -1 | grep -q ."]
            periodSeconds: 5
            timeoutSeconds: 5
          # Patient, since a restart cannot end an outage of Redis. It does empty a full scratch folder.
          livenessProbe:
            exec:
              command: *healthy
            periodSeconds: 30
            timeoutSeconds: 5
            failureThreshold: 10
          # A core for each slot. Each slot may use the memory limit, beside about 400 MiB of its own.
          resources:
            requests: {cpu: "2", memory: 9Gi}
            limits: {memory: 9Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: scratch, mountPath: /scratch}
            - {name: tmp, mountPath: /tmp}
      volumes:
        - name: scratch
          emptyDir: {sizeLimit: 20Gi}
        - name: tmp
          emptyDir: {sizeLimit: 1Gi}
---
# Needs the external metric of deploy/monitoring/prometheus-adapter.yaml. Without it there is one worker.
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata:
  name: worker
spec:
  scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: worker}
  # Never 0: a farm refuses a request for a compiler that no worker offers.
  minReplicas: 1
  maxReplicas: 32
  metrics:
    - type: External
      external:
        metric:
          name: hintfarm_backlog
          selector:
            matchLabels: {iree: "3.14"}
        # Jobs, queued or running, for each pod: four for each slot.
        target: {type: AverageValue, averageValue: "8"}
  behavior:
    scaleDown: {stabilizationWindowSeconds: 300}
