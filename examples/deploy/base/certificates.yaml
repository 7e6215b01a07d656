# A CA for hotnode alone, since any certificate that it signs can delete machines.
apiVersion: cert-manager.io/v1
kind: Issuer
metadata: {name: self-signed, namespace: hotnode}
spec: {selfSigned: {}}
---
apiVersion: cert-manager.io/v1
kind: Certificate
metadata: {name: ca, namespace: hotnode}
spec:
  isCA: true
  commonName: hotnode-ca
  secretName: ca
  duration: 87600h
  privateKey: {algorithm: ECDSA, rotationPolicy: Never}
  issuerRef: {name: self-signed}
---
apiVersion: cert-manager.io/v1
kind: Issuer
metadata: {name: ca, namespace: hotnode}
spec: {ca: {secretName: ca}}
---
apiVersion: cert-manager.io/v1
kind: Certificate
metadata: {name: server, namespace: hotnode}
spec:
  secretName: server-tls
  dnsNames: [hotnode.hotnode.svc, localhost]   # localhost is for kubectl port-forward.
  usages: [digital signature, server auth]
  privateKey: {algorithm: ECDSA}
  issuerRef: {name: ca}
---
apiVersion: cert-manager.io/v1
kind: Certificate
metadata: {name: autoscaler, namespace: hotnode}
spec:
  commonName: autoscaler
  secretName: autoscaler-tls
  # The autoscaler reads it only as it starts, so each one must outlast the process.
  duration: 17520h
  renewBefore: 8760h
  usages: [digital signature, client auth]
  privateKey: {algorithm: ECDSA}
  issuerRef: {name: ca}
---
apiVersion: cert-manager.io/v1
kind: Certificate
metadata: {name: operator, namespace: hotnode}
spec:
  commonName: operator   # As in admin.clients.
  secretName: operator-tls
  usages: [digital signature, client auth]
  privateKey: {algorithm: ECDSA}
  issuerRef: {name: ca}
