#!/bin/sh
# Joins a k3s cluster. Put in your server's address and agent token.
set -eu

mkdir -p /etc/rancher/k3s
config=/etc/rancher/k3s/config.yaml
install -m 600 /dev/null $config
cat > $config <<EOF
server: https://k3s.example.com:6443
token: REPLACE-WITH-THE-AGENT-TOKEN
node-name: ${hotnode.name}
kubelet-arg:
EOF

# The provider ID, labels, taints and reservations, so that the node matches the group's template.
for argument in ${hotnode.kubeletArgs}; do
    echo "- '${argument#--}'" >> $config
done

curl -sfL https://get.k3s.io | sh -s - agent
