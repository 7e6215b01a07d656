{{/* It leaves room for the longest suffix within a label's 63 characters. */}}
{{- define "hotnode.name" -}}
{{- $name := contains "hotnode" .Release.Name | ternary .Release.Name (print .Release.Name "-hotnode") -}}
{{- $name | replace "." "-" | trunc 52 | trimSuffix "-" -}}
{{- end }}

{{/* For what lies outside the release's namespace, where the same name may be installed again. */}}
{{- define "hotnode.globalName" -}}
{{ include "hotnode.name" . }}:{{ .Release.Namespace }}
{{- end }}

{{- define "hotnode.host" -}}
{{ include "hotnode.name" . }}.{{ .Release.Namespace }}.svc
{{- end }}

{{- define "hotnode.selector" -}}
app.kubernetes.io/name: hotnode
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{- define "hotnode.labels" -}}
{{ include "hotnode.selector" . }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
{{- end }}

{{/* Takes the root, and what to add to the release's name. */}}
{{- define "hotnode.metadata" -}}
{{- $ := first . -}}
name: {{ include "hotnode.name" $ }}{{ last . }}
namespace: {{ $.Release.Namespace | quote }}
labels: {{- include "hotnode.labels" $ | nindent 2 }}
{{- end }}

{{/* The part of a pod's spec that hotnode and the autoscaler share. */}}
{{- define "hotnode.pod" -}}
{{ pick .Values "priorityClassName" "nodeSelector" "tolerations" "affinity" "imagePullSecrets" | toYaml }}
# Service links would set HOTNODE_* variables, a prefix that the command reads.
enableServiceLinks: false
securityContext:
  runAsNonRoot: true
  runAsUser: 10001
  runAsGroup: 10001
  fsGroup: 10001
  seccompProfile: {type: RuntimeDefault}
{{- end }}

{{- define "hotnode.containerSecurity" -}}
allowPrivilegeEscalation: false
readOnlyRootFilesystem: true
capabilities: {drop: [ALL]}
{{- end }}

{{/* A role and its binding. Takes root, name, account and rules; with a namespace it is a Role. */}}
{{- define "hotnode.grant" -}}
{{- $kind := empty .namespace | ternary "ClusterRole" "Role" -}}
{{- $metadata := pick . "name" "namespace" -}}
{{- $_ := include "hotnode.labels" .root | fromYaml | set $metadata "labels" }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}
metadata: {{- toYaml $metadata | nindent 2 }}
rules: {{- include .rules .root | trim | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}Binding
metadata: {{- toYaml $metadata | nindent 2 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: {{ $kind }}, name: {{ quote .name }}}
subjects:
  - {kind: ServiceAccount, name: {{ .account }}, namespace: {{ quote .root.Release.Namespace }}}
{{- end }}
