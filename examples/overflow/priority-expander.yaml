# Run cluster-autoscaler with --expander=priority, in this namespace. The highest number wins.
# Once `workers` reports that it is out of resources, the autoscaler backs off from it (at first
# for five minutes) and turns to `burst`.
apiVersion: v1
kind: ConfigMap
metadata:
  name: cluster-autoscaler-priority-expander
  namespace: kube-system
data:
  priorities: |
    20: ["^workers$"]
    10: ["^burst$"]
