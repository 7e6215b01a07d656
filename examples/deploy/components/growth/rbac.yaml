apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: hotnode-growth}
rules:
  - {apiGroups: [""], resources: [persistentvolumeclaims, persistentvolumes], verbs: [list, watch]}
  # Optional. Without these, some pods are left to the autoscaler.
  - {apiGroups: [""], resources: [namespaces], verbs: [list, watch]}
  - apiGroups: [storage.k8s.io]
    resources: [storageclasses, csidrivers, csistoragecapacities, csinodes, volumeattachments]
    verbs: [list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: hotnode-growth}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: hotnode-growth}
subjects: [{kind: ServiceAccount, name: hotnode, namespace: hotnode}]
