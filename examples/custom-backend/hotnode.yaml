apiVersion: hotnode/v1
cluster: lab
listen: 127.0.0.1:8086
stateDir: journal
backends:
  here: {type: qemu, directory: machines, cpu: 8, memory: 8Gi}
groups:
  workers:
    backend: here
    maxSize: 4
    cpu: 2
    memory: 2Gi
    machine: {image: node.qcow2}
