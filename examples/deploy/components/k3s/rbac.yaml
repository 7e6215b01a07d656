apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: hotnode-k3s, namespace: hotnode}
rules:
  - {apiGroups: [""], resources: [secrets], verbs: [create]}
  - apiGroups: [""]
    resources: [secrets]
    resourceNames: [hotnode-main-token-key]   # hotnode-CLUSTER-token-key
    verbs: [get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: hotnode-k3s, namespace: hotnode}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: hotnode-k3s}
subjects: [{kind: ServiceAccount, name: hotnode, namespace: hotnode}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: hotnode-k3s, namespace: kube-system}
rules:
  - {apiGroups: [""], resources: [secrets], verbs: [create, delete]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: hotnode-k3s, namespace: kube-system}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: hotnode-k3s}
subjects: [{kind: ServiceAccount, name: hotnode, namespace: hotnode}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: hotnode-k3s, namespace: kube-public}
rules:
  - {apiGroups: [""], resources: [configmaps], resourceNames: [kube-root-ca.crt], verbs: [get]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: hotnode-k3s, namespace: kube-public}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: hotnode-k3s}
subjects: [{kind: ServiceAccount, name: hotnode, namespace: hotnode}]
