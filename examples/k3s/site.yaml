#cloud-config
# What this site adds. It is applied before the agent starts.
packages: [curl, nfs-common]
write_files:
  - path: /etc/rancher/k3s/registries.yaml
    content: |
      mirrors:
        docker.io:
          endpoint: ["https://mirror.example.com"]
