# The blob store: one SeaweedFS server. With a bucket of your own, leave this file out.
apiVersion: v1
kind: Service
metadata:
  name: blobs
spec:
  selector: {app.kubernetes.io/component: blobs}
  ports:
    - {name: s3, port: 8333, targetPort: s3}
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: blobs
spec:
  serviceName: blobs
  replicas: 1
  selector:
    matchLabels: {app.kubernetes.io/component: blobs}
  template:
    metadata:
      labels: {app.kubernetes.io/component: blobs}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        fsGroup: 10001
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: blobs
          image: chrislusf/seaweedfs:4.18
          # Only S3 asks for keys, so the other servers stay on loopback.
          command:
            - weed
            - server
            - -dir
            - /data
            - -ip=127.0.0.1
            - -master.peers=none
            - -master.telemetry=false
            - -master.port=9333
            - -master.port.grpc=19333
            - -master.volumeSizeLimitMB=1024
            - -volume.port=8080
            - -volume.port.grpc=18080
            - -volume.max=90
            - -filer.port=8888
            - -filer.port.grpc=18888
            - -s3
            - -s3.ip.bind=0.0.0.0
            - -s3.port=8333
            - -s3.port.grpc=18333
            - -s3.port.iceberg=0
          envFrom:
            - secretRef: {name: blob-store}
          ports:
            - {name: s3, containerPort: 8333}
          readinessProbe:
            httpGet: {path: /status, port: s3}
            periodSeconds: 2
          livenessProbe:
            httpGet: {path: /status, port: s3}
            timeoutSeconds: 5
            failureThreshold: 12
          resources:
            requests: {cpu: 500m, memory: 512Mi}
            limits: {memory: 2Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: data, mountPath: /data}
            - {name: tmp, mountPath: /tmp}
      volumes:
        - name: tmp
          emptyDir: {sizeLimit: 1Gi}
  # Twice HINTFARM_BLOB_STORE_SIZE, as SeaweedFS frees the room of deleted objects only from time to time.
  volumeClaimTemplates:
    - metadata:
        name: data
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: {storage: 100Gi}
