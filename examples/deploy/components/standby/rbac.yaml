apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: hotnode-standby}
rules:
  - {apiGroups: [""], resources: [nodes/status], verbs: [patch]}
  - {apiGroups: [""], resources: [persistentvolumeclaims, persistentvolumes], verbs: [list, watch]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: hotnode-standby}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: hotnode-standby}
subjects: [{kind: ServiceAccount, name: hotnode, namespace: hotnode}]
