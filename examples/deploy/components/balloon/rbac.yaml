apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: hotnode-balloon, namespace: hotnode}
rules:
  - {apiGroups: [apps], resources: [daemonsets], verbs: [list, create, update, delete]}
  - {apiGroups: [""], resources: [pods/resize], verbs: [patch]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: hotnode-balloon, namespace: hotnode}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: hotnode-balloon}
subjects: [{kind: ServiceAccount, name: hotnode, namespace: hotnode}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: hotnode-balloon}
rules:
  - {apiGroups: [scheduling.k8s.io], resources: [priorityclasses], verbs: [create]}
  - apiGroups: [scheduling.k8s.io]
    resources: [priorityclasses]
    resourceNames: [hotnode-balloon]
    verbs: [get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: hotnode-balloon}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: hotnode-balloon}
subjects: [{kind: ServiceAccount, name: hotnode, namespace: hotnode}]
