{{- if eq .Values.tls.source "helm" }}
{{- range $holder, $data := include "hotnode.certificates" . | fromYaml }}
---
apiVersion: v1
kind: Secret
metadata: {{- include "hotnode.metadata" (list $ (printf "-%s-tls" $holder)) | nindent 2 }}
type: kubernetes.io/tls
data: {{- toYaml $data | nindent 2 }}
{{- end }}
{{- end }}

{{/*
The data of the three Secrets, by holder: those in the cluster, or all new if one is missing.
The CA's key is thrown away, since any certificate that it signs can delete machines.
*/}}
{{- define "hotnode.certificates" -}}
{{- /* Kept among the values, so that every template sees the same ones. */ -}}
{{- if not .Values.certificates -}}
  {{- $names := dict "server" (list (include "hotnode.host" .) "localhost") "autoscaler" list "operator" list -}}
  {{- $all := dict -}}
  {{- range $holder, $_ := $names -}}
    {{- with lookup "v1" "Secret" $.Release.Namespace (printf "%s-%s-tls" (include "hotnode.name" $) $holder) -}}
      {{- $_ := set $all $holder .data -}}
    {{- end -}}
  {{- end -}}
  {{- if lt (len $all) (len $names) -}}
    {{- $ca := genCA "hotnode-ca" 3650 -}}
    {{- range $holder, $dnsNames := $names -}}
      {{- $new := genSignedCert $holder nil $dnsNames 3650 $ca -}}
      {{- $_ := set $all $holder (dict "tls.crt" (b64enc $new.Cert) "tls.key" (b64enc $new.Key) "ca.crt" (b64enc $ca.Cert)) -}}
    {{- end -}}
  {{- end -}}
  {{- $_ := set .Values "certificates" $all -}}
{{- end -}}
{{- toYaml .Values.certificates -}}
{{- end }}
