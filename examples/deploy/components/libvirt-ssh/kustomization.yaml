# Mounts the Secret libvirt-ssh, which you make: key and known_hosts.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
patches:
  - patch: |
      apiVersion: apps/v1
      kind: Deployment
      metadata: {name: hotnode, namespace: hotnode}
      spec:
        template:
          spec:
            containers:
              - name: hotnode
                volumeMounts:
                  - {name: libvirt-ssh, mountPath: /etc/hotnode/libvirt-ssh}
                  - {name: known-hosts, mountPath: /etc/ssh}
            volumes:
              - {name: libvirt-ssh, secret: {secretName: libvirt-ssh, defaultMode: 0440}}
              # Not a subPath, which would never show the key of a host that is added later.
              - name: known-hosts
                secret: {secretName: libvirt-ssh, items: [{key: known_hosts, path: ssh_known_hosts}]}
