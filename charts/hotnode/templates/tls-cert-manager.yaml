{{- if eq .Values.tls.source "cert-manager" }}
{{- $name := include "hotnode.name" . -}}
# A CA for hotnode alone, since any certificate that it signs can delete machines.
apiVersion: cert-manager.io/v1
kind: Issuer
metadata: {{- include "hotnode.metadata" (list . "-self-signed") | nindent 2 }}
spec: {selfSigned: {}}
---
apiVersion: cert-manager.io/v1
kind: Certificate
metadata: {{- include "hotnode.metadata" (list . "-ca") | nindent 2 }}
spec:
  isCA: true
  commonName: hotnode-ca
  secretName: {{ $name }}-ca
  duration: 87600h
  privateKey: {algorithm: ECDSA, rotationPolicy: Never}
  issuerRef: {name: {{ $name }}-self-signed}
---
apiVersion: cert-manager.io/v1
kind: Issuer
metadata: {{- include "hotnode.metadata" (list . "-ca") | nindent 2 }}
spec: {ca: {secretName: {{ $name }}-ca}}
---
apiVersion: cert-manager.io/v1
kind: Certificate
metadata: {{- include "hotnode.metadata" (list . "-server") | nindent 2 }}
spec:
  secretName: {{ $name }}-server-tls
  dnsNames: [{{ include "hotnode.host" . }}, localhost]   # localhost is for kubectl port-forward.
  usages: [digital signature, server auth]
  privateKey: {algorithm: ECDSA}
  issuerRef: {name: {{ $name }}-ca}
---
apiVersion: cert-manager.io/v1
kind: Certificate
metadata: {{- include "hotnode.metadata" (list . "-autoscaler") | nindent 2 }}
spec:
  commonName: autoscaler
  secretName: {{ $name }}-autoscaler-tls
  # The autoscaler reads it only as it starts, so each one must outlast the process.
  duration: 17520h
  renewBefore: 8760h
  usages: [digital signature, client auth]
  privateKey: {algorithm: ECDSA}
  issuerRef: {name: {{ $name }}-ca}
---
apiVersion: cert-manager.io/v1
kind: Certificate
metadata: {{- include "hotnode.metadata" (list . "-operator") | nindent 2 }}
spec:
  commonName: operator   # As in admin.clients.
  secretName: {{ $name }}-operator-tls
  usages: [digital signature, client auth]
  privateKey: {algorithm: ECDSA}
  issuerRef: {name: {{ $name }}-ca}
{{- end }}
