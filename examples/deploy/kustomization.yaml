# Edit this file and hotnode.yaml, then: kubectl apply -k . See docs/deploying.md.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [base]

components:
  - components/kubeadm        # bootstrap.type: kubeadm
  - components/libvirt-tls    # qemu+tls:// hosts
  - components/upkeep         # repair, rollout and hotnode host drain
  # - components/k3s          # bootstrap.type: k3s or rke2
  # - components/libvirt-ssh  # qemu+ssh:// hosts
  # - components/growth       # resize.auto
  # - components/balloon      # resize.mode: balloon
  # - components/standby      # standby
  # - components/topology     # numa.publishTopology

images:
  - {name: hotnode, newName: registry.example.com/hotnode, newTag: 0.2.0}

configMapGenerator:
  - {name: hotnode, namespace: hotnode, files: [hotnode.yaml]}
  - {name: autoscaler-cloud-config, namespace: hotnode, files: [autoscaler/cloud-config.yaml]}
generatorOptions:
  # hotnode reloads its config, so a change need not replace the pods.
  disableNameSuffixHash: true
