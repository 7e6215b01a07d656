apiVersion: v1
kind: ServiceAccount
metadata: {name: hotnode, namespace: hotnode}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: hotnode}
rules:
  - {apiGroups: [""], resources: [nodes], verbs: [list, watch, patch, delete]}
  - {apiGroups: [""], resources: [pods], verbs: [list, watch]}
  - {apiGroups: [""], resources: [pods/eviction, events], verbs: [create]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: hotnode}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: hotnode}
subjects: [{kind: ServiceAccount, name: hotnode, namespace: hotnode}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: hotnode, namespace: hotnode}
rules:
  - {apiGroups: [""], resources: [configmaps], verbs: [get, list, create, update]}
  - {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [get, create, update]}
  - {apiGroups: [""], resources: [pods], verbs: [patch]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: hotnode, namespace: hotnode}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: hotnode}
subjects: [{kind: ServiceAccount, name: hotnode, namespace: hotnode}]
