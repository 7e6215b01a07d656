# A strategic merge patch for your Deployment of cluster-autoscaler, in the namespace hotnode.
apiVersion: apps/v1
kind: Deployment
metadata: {name: cluster-autoscaler, namespace: hotnode}
spec:
  template:
    spec:
      affinity:
        nodeAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            nodeSelectorTerms:
              - matchExpressions: [{key: hotnode/group, operator: DoesNotExist}]
      tolerations:
        - {key: node-role.kubernetes.io/control-plane, effect: NoSchedule}
      securityContext:
        runAsNonRoot: true
        runAsUser: 65534
        fsGroup: 65534
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: cluster-autoscaler
          command: [/cluster-autoscaler]
          # `hotnode check` prints the further flags that your groups need.
          args:
            - --cloud-provider=externalgrpc
            - --cloud-config=/etc/autoscaler/config/cloud-config.yaml
          securityContext:
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: cloud-config, mountPath: /etc/autoscaler/config}
            - {name: tls, mountPath: /etc/autoscaler/tls}
      volumes:
        - {name: cloud-config, configMap: {name: autoscaler-cloud-config}}
        - {name: tls, secret: {secretName: autoscaler-tls, defaultMode: 0440}}
