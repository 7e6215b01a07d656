{{- $name := include "hotnode.name" . -}}
{{- $global := include "hotnode.globalName" . -}}
{{- $to := dict "root" . "account" $name -}}
apiVersion: v1
kind: ServiceAccount
metadata:
  {{- include "hotnode.metadata" (list . "") | nindent 2 }}
  annotations: {{- toYaml .Values.serviceAccount.annotations | nindent 4 }}
{{- include "hotnode.grant" (merge (dict "name" $global "rules" "hotnode.clusterRules") $to) }}
{{- include "hotnode.grant" (merge (dict "name" $name "namespace" .Release.Namespace "rules" "hotnode.namespaceRules") $to) }}
{{- if (include "hotnode.uses" . | fromYaml).kubeadm }}
{{- include "hotnode.grant" (merge (dict "name" $global "namespace" "kube-system" "rules" "hotnode.tokenRules") $to) }}
{{- include "hotnode.grant" (merge (dict "name" $global "namespace" "kube-public" "rules" "hotnode.clusterInfoRules") $to) }}
{{- end }}

{{- define "hotnode.clusterRules" -}}
{{- $uses := include "hotnode.uses" . | fromYaml }}
- {apiGroups: [""], resources: [nodes], verbs: [list, watch, patch, delete]}
- {apiGroups: [""], resources: [pods], verbs: [list, watch]}
- {apiGroups: [""], resources: [pods/eviction, events], verbs: [create]}
{{- /* Whatever the config says, because `hotnode host drain` needs them too. */}}
- {apiGroups: [""], resources: [persistentvolumeclaims, persistentvolumes], verbs: [list, watch]}
{{- if or $uses.growth $uses.sleepers }}
- {apiGroups: [""], resources: [namespaces], verbs: [list, watch]}
- apiGroups: [storage.k8s.io]
  resources: [storageclasses, csidrivers, csistoragecapacities, csinodes, volumeattachments]
  verbs: [list, watch]
{{- end }}
{{- if $uses.sleepers }}
- {apiGroups: [""], resources: [nodes/status], verbs: [patch]}
{{- end }}
{{- if $uses.balloon }}
- {apiGroups: [scheduling.k8s.io], resources: [priorityclasses], verbs: [create]}
- {apiGroups: [scheduling.k8s.io], resources: [priorityclasses], resourceNames: [hotnode-balloon], verbs: [get]}
{{- end }}
{{- if $uses.topology }}
- {apiGroups: [topology.node.k8s.io], resources: [noderesourcetopologies], verbs: [get, list, create, patch, delete]}
{{- end }}
{{- end }}

{{- define "hotnode.namespaceRules" -}}
{{- $uses := include "hotnode.uses" . | fromYaml }}
- {apiGroups: [""], resources: [configmaps], verbs: [get, list, create, update]}
- {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [get, create, update]}
- {apiGroups: [""], resources: [pods], verbs: [patch]}
{{- if $uses.kubeadm }}
- {apiGroups: [""], resources: [secrets], verbs: [create]}
- {apiGroups: [""], resources: [secrets], resourceNames: [{{ print "hotnode-" $uses.cluster "-token-key" | quote }}], verbs: [get]}
{{- end }}
{{- if $uses.balloon }}
- {apiGroups: [apps], resources: [daemonsets], verbs: [list, create, update, delete]}
- {apiGroups: [""], resources: [pods/resize], verbs: [patch]}
{{- end }}
{{- end }}

{{- define "hotnode.tokenRules" -}}
- {apiGroups: [""], resources: [secrets], verbs: [create, delete]}
{{- end }}

{{- define "hotnode.clusterInfoRules" -}}
- {apiGroups: [""], resources: [configmaps], resourceNames: {{ keys (include "hotnode.uses" . | fromYaml).caConfigMaps | sortAlpha | toJson }}, verbs: [get]}
{{- end }}
