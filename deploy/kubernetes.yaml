# Replicas that follow a registered model in MLflow. Set the image, LTR_FOLLOW and MLFLOW_TRACKING_URI below, and
# create the secret as docs/containers.md says.
apiVersion: v1
kind: Service
metadata:
  name: ltr-search
spec:
  selector: { app: ltr-search }
  ports:
    - { name: http, port: 80, targetPort: http }
---
# Not a Deployment: each replica spools events to a disk of its own, which must outlast its pod.
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: ltr-search
spec:
  serviceName: ltr-search
  replicas: 2
  podManagementPolicy: Parallel
  selector:
    matchLabels: { app: ltr-search }
  template:
    metadata:
      labels: { app: ltr-search }
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      terminationGracePeriodSeconds: 45
      securityContext:
        runAsNonRoot: true
        runAsUser: 1034 # the image's user, bentoml
        runAsGroup: 1034
        fsGroup: 1034
        seccompProfile: { type: RuntimeDefault }
      containers:
        - name: search
          image: registry.example.com/ltr-search:VERSION
          ports:
            - { name: http, containerPort: 3000 }
          env:
            - { name: LTR_FOLLOW, value: ltr-shop }
            - { name: MLFLOW_TRACKING_URI, value: "https://mlflow.example.com" }
            - { name: LTR_WORKSPACE, value: /var/lib/ltr }
            - { name: LTR_WORKERS, value: "2" }
            - { name: BENTOML_HOME, value: /dev/shm/bentoml } # the workers map their metrics from files there
            - { name: NUMBA_CACHE_DIR, value: /tmp/numba }
            - name: LTR_PUBLIC_KEY
              valueFrom:
                secretKeyRef: { name: ltr-search, key: public-key }
            - name: LTR_ADMIN_KEY
              valueFrom:
                secretKeyRef: { name: ltr-search, key: admin-key }
            - name: LTR_CLUSTER_USER
              valueFrom:
                secretKeyRef: { name: ltr-search, key: cluster-user, optional: true }
            - name: LTR_CLUSTER_PASSWORD
              valueFrom:
                secretKeyRef: { name: ltr-search, key: cluster-password, optional: true }
          # Up to ten minutes, since a new replica first downloads the release.
          startupProbe:
            httpGet: { path: /readyz, port: http }
            periodSeconds: 2
            timeoutSeconds: 2
            failureThreshold: 300
          livenessProbe:
            httpGet: { path: /livez, port: http }
            periodSeconds: 10
            timeoutSeconds: 5
            failureThreshold: 6
          readinessProbe:
            httpGet: { path: /readyz, port: http }
            periodSeconds: 5
            timeoutSeconds: 3
          lifecycle:
            # Time for requests to stop coming, and for the last events to be sent.
            preStop:
              exec: { command: [sleep, "15"] }
          resources:
            requests: { cpu: "2", memory: 2Gi }
            limits: { cpu: "2", memory: 4Gi } # ltr counts its cores from this limit
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: { drop: [ALL] }
          volumeMounts:
            - { name: replica, mountPath: /var/lib/ltr }
            - { name: shm, mountPath: /dev/shm }
            - { name: tmp, mountPath: /tmp }
      volumes:
        - name: shm
          emptyDir: { medium: Memory, sizeLimit: 256Mi }
        - name: tmp
          emptyDir: {}
  volumeClaimTemplates:
    - metadata:
        name: replica
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: { storage: 10Gi }
