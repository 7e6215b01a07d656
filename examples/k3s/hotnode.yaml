# Resizable k3s agents on a libvirt host, from a stock cloud image.
apiVersion: hotnode/v1
cluster: k3s
kubernetes: {kubeconfig: /etc/rancher/k3s/k3s.yaml}
backends:
  kvm: {type: libvirt, hosts: [{uri: "qemu:///system"}], bridge: br0}
groups:
  agents:
    backend: kvm
    maxSize: 10
    cpu: 2
    memory: 4Gi
    disk: 20Gi
    labels: {pool: agents}
    bootstrap: {userData: user-data.sh}
    resize: {maxCpu: 8, maxMemory: 16Gi}
    machine: {image: debian-12-genericcloud-amd64.qcow2}
