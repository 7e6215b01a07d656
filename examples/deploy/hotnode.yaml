apiVersion: hotnode/v1
cluster: main   # components/kubeadm/rbac.yaml has this name too.
listen: 0.0.0.0:8086
metrics: {listen: "0.0.0.0:9086"}
kubernetes: {leaderElection: true}
tls:
  cert: /etc/hotnode/tls/tls.crt
  key: /etc/hotnode/tls/tls.key
  clientCA: /etc/hotnode/tls/ca.crt
admin: {clients: [operator]}

backends:
  kvm:
    type: libvirt
    hosts:
      - uri: qemu+tls://kvm1.example.com/system?pkipath=/etc/hotnode/libvirt-tls
      # - uri: qemu+ssh://hotnode@kvm2.example.com/system?no_tty=1&keyfile=/etc/hotnode/libvirt-ssh/key
    bridge: br0

groups:
  workers:
    backend: kvm
    maxSize: 10
    cpu: 2
    memory: 4Gi
    disk: 20Gi
    bootstrap: {type: kubeadm, apiServer: "api.example.com:6443"}
    resize: {maxCpu: 8, maxMemory: 16Gi}
    repair: {after: 10m, restartFirst: true}
    rollout: {auto: true}   # A change to this group replaces its machines. See docs/upkeep.md.
    machine: {image: node-1.34.3.qcow2}
