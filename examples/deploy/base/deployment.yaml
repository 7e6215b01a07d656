apiVersion: apps/v1
kind: Deployment
metadata: {name: hotnode, namespace: hotnode}
spec:
  replicas: 2
  # Only the holder of the Lease is Ready. A rollout that kept it until a new pod was Ready would
  # wait for ever, and Recreate would wait for a pod on a dead node.
  strategy:
    rollingUpdate: {maxUnavailable: 100%, maxSurge: 0}
  # The largest value means no deadline, which the standby would always miss.
  progressDeadlineSeconds: 2147483647
  selector:
    matchLabels: {app.kubernetes.io/name: hotnode}
  template:
    metadata:
      labels: {app.kubernetes.io/name: hotnode}
    spec:
      serviceAccountName: hotnode
      priorityClassName: system-cluster-critical
      # Service links would set HOTNODE_* variables, a prefix that the command reads.
      enableServiceLinks: false
      affinity:
        nodeAffinity:
          # Never on a node that it may drain, resize or delete.
          requiredDuringSchedulingIgnoredDuringExecution:
            nodeSelectorTerms:
              - matchExpressions: [{key: hotnode/group, operator: DoesNotExist}]
        podAntiAffinity:
          preferredDuringSchedulingIgnoredDuringExecution:
            - weight: 100
              podAffinityTerm:
                topologyKey: kubernetes.io/hostname
                labelSelector:
                  matchLabels: {app.kubernetes.io/name: hotnode}
      tolerations:
        - {key: node-role.kubernetes.io/control-plane, effect: NoSchedule}
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        fsGroup: 10001
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: hotnode
          image: hotnode
          args: [serve, --config, /etc/hotnode/config/hotnode.yaml, --log-format, json]
          ports:
            - {name: grpc, containerPort: 8086}
            - {name: metrics, containerPort: 9086}
          startupProbe:
            httpGet: {path: /healthz, port: metrics}
            periodSeconds: 2
            failureThreshold: 60
          livenessProbe:
            httpGet: {path: /healthz, port: metrics}
            timeoutSeconds: 5
          readinessProbe:
            httpGet: {path: /readyz, port: metrics}
            periodSeconds: 2
            timeoutSeconds: 2
          resources:
            requests: {cpu: 100m, memory: 256Mi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: config, mountPath: /etc/hotnode/config}
            - {name: tls, mountPath: /etc/hotnode/tls}
      volumes:
        - {name: config, configMap: {name: hotnode}}
        - {name: tls, secret: {secretName: server-tls, defaultMode: 0440}}
---
# It leads to the Ready pod, which holds the Lease.
apiVersion: v1
kind: Service
metadata:
  name: hotnode
  namespace: hotnode
  labels: {app.kubernetes.io/name: hotnode}
spec:
  selector: {app.kubernetes.io/name: hotnode}
  ports:
    - {name: grpc, port: 8086, targetPort: grpc}
    - {name: metrics, port: 9086, targetPort: metrics}
