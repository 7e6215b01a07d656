{{- $metadata := include "hotnode.metadata" (list . "") | fromYaml -}}
{{- $_ := merge $metadata.labels .Values.monitoring.labels -}}
{{- if .Values.monitoring.serviceMonitor }}
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata: {{- toYaml $metadata | nindent 2 }}
spec:
  selector:
    matchLabels: {{- include "hotnode.selector" . | nindent 6 }}
  endpoints: [{port: metrics}]
{{- end }}
{{- if .Values.monitoring.prometheusRule }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata: {{- toYaml $metadata | nindent 2 }}
spec: {{- .Files.Get "files/alerts.yaml" | replace "docs/alerts.md" .Values.monitoring.runbookUrl | nindent 2 }}
{{- end }}
{{- if .Values.monitoring.dashboard }}
{{- $_ := set $metadata "name" (print $metadata.name "-dashboard") }}
{{- $_ := merge $metadata.labels (dict "grafana_dashboard" "1") }}
---
apiVersion: v1
kind: ConfigMap
metadata: {{- toYaml $metadata | nindent 2 }}
data:
  hotnode.json: | {{- .Files.Get "files/dashboard.json" | nindent 4 }}
{{- end }}
