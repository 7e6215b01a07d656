{{- if hasKey .Values.configFiles "hotnode.yaml" }}
{{- fail "configFiles cannot have hotnode.yaml: give that as config" }}
{{- end -}}
apiVersion: v1
kind: ConfigMap
metadata: {{- include "hotnode.metadata" (list . "") | nindent 2 }}
data: {{- merge (dict "hotnode.yaml" (include "hotnode.config" .)) .Values.configFiles | toJson | nindent 2 }}
