apiVersion: v2
name: hotnode
description: A cluster-autoscaler cloud provider for libvirt and EC2 that grows running nodes in place
type: application
version: 0.2.0
appVersion: 0.2.0
kubeVersion: ">=1.25.0-0"
keywords: [autoscaling, cluster-autoscaler, libvirt, ec2]
