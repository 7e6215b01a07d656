# Start from the worker.yaml of talosctl gen config, and add the extraArgs below to it.
# That file holds the cluster's long-lived tokens, so guard it as you would a kubeconfig.
version: v1alpha1
machine:
  type: worker
  token: REPLACE
  ca: {crt: REPLACE}
  install: {disk: /dev/vda}
  kubelet:
    extraArgs:
      provider-id: ${hotnode.providerID}
      node-labels: ${hotnode.labels}
      register-with-taints: ${hotnode.taints}
      system-reserved: cpu=50m,memory=512Mi,ephemeral-storage=256Mi,pid=100
cluster:
  id: REPLACE
  secret: REPLACE
  token: REPLACE
  ca: {crt: REPLACE}
  controlPlane: {endpoint: "https://talos.example.com:6443"}
