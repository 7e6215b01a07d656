# Mounts the Secret libvirt-tls, which you make: cacert.pem, clientcert.pem and clientkey.pem.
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
                  - {name: libvirt-tls, mountPath: /etc/hotnode/libvirt-tls}
            volumes:
              - {name: libvirt-tls, secret: {secretName: libvirt-tls, defaultMode: 0440}}
