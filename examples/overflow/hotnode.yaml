# Fill the KVM hosts first, and send what does not fit to EC2. Needs priority-expander.yaml.
apiVersion: hotnode/v1
cluster: lab
listen: 127.0.0.1:8086
kubernetes: {}
backends:
  kvm:
    type: libvirt
    hosts: [{uri: "qemu+tls://kvm1/system"}, {uri: "qemu+tls://kvm2/system"}]
    pool: default
    bridge: br0
  aws:
    type: ec2
    region: eu-west-1
    # interruptionQueue: hotnode-lab  # Drains on a spot warning. docs/ec2.md makes the queue.
groups:
  workers:
    backend: kvm
    maxSize: 10
    cpu: 2
    memory: 8Gi
    disk: 20Gi
    labels: {pool: general}
    bootstrap: {type: kubeadm, apiServer: "api.lab:6443"}
    machine: {image: debian-12.qcow2}
  burst:
    backend: aws
    maxSize: 20
    disk: 20Gi
    labels: {pool: general}
    kubelet: {maxPods: 110}  # The default is the VPC CNI's limit, which an overlay does not have.
    bootstrap: {type: kubeadm, apiServer: "api.lab:6443"}
    machine:
      instanceType: m5.large
      image: ami-0abc
      subnets: [subnet-0a, subnet-0b]
      securityGroups: [sg-0abc]
      market: spot-or-on-demand
