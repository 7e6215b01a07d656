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
    bootstrap:
      type: k3s                         # or rke2, with port 9345 and a version like v1.34.3+rke2r1
      apiServer: k3s.example.com:6443
      version: v1.34.3+k3s1             # the server's; leave it out if the image has the agent
      cloudConfig: site.yaml
    resize: {maxCpu: 8, maxMemory: 16Gi}
    machine: {image: debian-12-genericcloud-amd64.qcow2}
