apiVersion: v1
kind: Namespace
metadata:
  name: hotnode
  labels:
    # So the right to make balloon DaemonSets is no right to run privileged pods.
    pod-security.kubernetes.io/enforce: restricted
