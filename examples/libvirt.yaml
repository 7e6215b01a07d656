# Kubernetes nodes on two libvirt hosts. docs/libvirt.md explains the set-up and every key.
apiVersion: hotnode/v1
cluster: lab
listen: 127.0.0.1:8086
kubernetes: {kubeconfig: admin.conf}

backends:
  kvm:
    type: libvirt
    hosts:
      - uri: qemu+tls://kvm1/system
      - uri: qemu+tls://kvm2/system
        reserved: {cpu: 4, memory: 16Gi}   # This host has other work too.
    pool: default
    bridge: br0
    reserved: {memory: 4Gi}
    overcommit: {cpu: 2}

groups:
  workers:
    backend: kvm
    maxSize: 10
    cpu: 2
    memory: 4Gi
    disk: 20Gi
    labels: {pool: workers}
    bootstrap: {type: kubeadm, apiServer: "api.lab:6443"}
    resize: {maxCpu: 8, maxMemory: 16Gi}
    repair: {after: 10m, restartFirst: true}
    rollout: {auto: true}   # A change to this group replaces its machines. See docs/upkeep.md.
    machine: {image: node-1.34.3.qcow2}
