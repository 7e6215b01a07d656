# Talos workers on a libvirt host, from Talos's nocloud disk image, converted to qcow2.
apiVersion: hotnode/v1
cluster: talos
kubernetes: {kubeconfig: kubeconfig}    # from talosctl kubeconfig
backends:
  kvm: {type: libvirt, hosts: [{uri: "qemu:///system"}], bridge: br0}
groups:
  workers:
    backend: kvm
    maxSize: 10
    cpu: 2
    memory: 4Gi
    disk: 20Gi
    labels: {pool: workers}
    bootstrap: {userData: worker.yaml, raw: true}
    kubelet:
      systemReserved: {cpu: 50m, memory: 512Mi, ephemeral-storage: 256Mi, pid: 100}   # as in worker.yaml
    # Talos can run no hook to restart kubelet after a hot-plug. A balloon needs none.
    resize: {mode: balloon, maxCpu: 8, maxMemory: 16Gi}
    machine: {image: talos-nocloud-amd64.qcow2}
