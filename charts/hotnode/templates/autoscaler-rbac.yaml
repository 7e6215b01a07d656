{{- if .Values.autoscaler.enabled }}
{{- $name := include "hotnode.name" . | printf "%s-autoscaler" -}}
{{- $global := include "hotnode.globalName" . | printf "%s:autoscaler" -}}
{{- $to := dict "root" . "account" $name -}}
apiVersion: v1
kind: ServiceAccount
metadata: {{- include "hotnode.metadata" (list . "-autoscaler") | nindent 2 }}
{{- include "hotnode.grant" (merge (dict "name" $global "rules" "hotnode.autoscalerClusterRules") $to) }}
{{- include "hotnode.grant" (merge (dict "name" $name "namespace" .Release.Namespace "rules" "hotnode.autoscalerNamespaceRules") $to) }}
{{- end }}

{{- define "hotnode.autoscalerClusterRules" -}}
# To taint and drain.
- {apiGroups: [""], resources: [nodes], verbs: [update]}
- {apiGroups: [""], resources: [pods/eviction], verbs: [create]}
- {apiGroups: [""], resources: [events], verbs: [create, patch]}
# To see what the scheduler sees, and who owns a pod.
- apiGroups: [""]
  resources: [nodes, pods, namespaces, services, replicationcontrollers, persistentvolumeclaims, persistentvolumes]
  verbs: &read [get, list, watch]
- {apiGroups: [apps], resources: [daemonsets, replicasets, statefulsets], verbs: *read}
- {apiGroups: [batch], resources: [jobs], verbs: *read}
- {apiGroups: [policy], resources: [poddisruptionbudgets], verbs: *read}
- {apiGroups: [resource.k8s.io], resources: [deviceclasses, resourceclaims, resourceslices], verbs: *read}
- apiGroups: [storage.k8s.io]
  resources: [storageclasses, csidrivers, csistoragecapacities, csinodes, volumeattachments]
  verbs: *read
{{- end }}

{{- define "hotnode.autoscalerNamespaceRules" -}}
# It may change its own, and not hotnode's journal or Lease.
- {apiGroups: [""], resources: [configmaps], verbs: [create, list, watch]}
- {apiGroups: [""], resources: [configmaps], resourceNames: [cluster-autoscaler-status], verbs: [get, update, delete]}
- {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [create]}
- {apiGroups: [coordination.k8s.io], resources: [leases], resourceNames: [cluster-autoscaler], verbs: [get, update]}
{{- end }}
