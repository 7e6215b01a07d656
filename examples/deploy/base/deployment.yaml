apiVersion: apps/v1
kind: Deployment
metadata: {name: hotnode, namespace: hotnode}
spec:
  replicas: 2
  # The leader stops only once a new pod stands by.
  strategy:
    rollingUpdate: {maxUnavailable: 0, maxSurge: 1}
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
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {app.kubernetes.io/name: hotnode}
          matchLabelKeys: [pod-template-hash]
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
          env:
            # Has the leader label its pod, for the Service.
            - {name: HOTNODE_POD_NAME, valueFrom: {fieldRef: {fieldPath: metadata.name}}}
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
            httpGet: {path: "/readyz?standbyok", port: metrics}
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
apiVersion: v1
kind: Service
metadata:
  name: hotnode
  namespace: hotnode
  labels: {app.kubernetes.io/name: hotnode}
spec:
  selector: {app.kubernetes.io/name: hotnode, hotnode/leader: "true"}
  ports:
    - {name: grpc, port: 8086, targetPort: grpc}
    - {name: metrics, port: 9086, targetPort: metrics}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {name: hotnode, namespace: hotnode}
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {app.kubernetes.io/name: hotnode}
