apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: hotnode-upkeep}
rules:
  - {apiGroups: [""], resources: [persistentvolumeclaims, persistentvolumes], verbs: [list, watch]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: hotnode-upkeep}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: hotnode-upkeep}
subjects: [{kind: ServiceAccount, name: hotnode, namespace: hotnode}]
