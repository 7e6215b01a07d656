apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: hotnode-topology}
rules:
  - apiGroups: [topology.node.k8s.io]
    resources: [noderesourcetopologies]
    verbs: [get, list, create, patch, delete]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: hotnode-topology}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: hotnode-topology}
subjects: [{kind: ServiceAccount, name: hotnode, namespace: hotnode}]
