{{- $name := include "hotnode.name" . | printf "%s-autoscaler" -}}
# Also for an autoscaler that you install yourself.
apiVersion: v1
kind: ConfigMap
metadata: {{- include "hotnode.metadata" (list . "-autoscaler") | nindent 2 }}
data:
  cloud-config.yaml: |
    address: {{ include "hotnode.host" . }}:8086
    cert: /etc/autoscaler/tls/tls.crt
    key: /etc/autoscaler/tls/tls.key
    cacert: /etc/autoscaler/tls/ca.crt
{{- if .Values.autoscaler.enabled }}
{{- $uses := include "hotnode.uses" . | fromYaml }}
{{- $image := .Values.autoscaler.image }}
{{- $release := printf "v1.%d.0" (semver .Capabilities.KubeVersion.Version).Minor }}
{{- $selector := dict "app.kubernetes.io/name" "cluster-autoscaler" "app.kubernetes.io/instance" .Release.Name }}
---
apiVersion: apps/v1
kind: Deployment
metadata: {{- include "hotnode.metadata" (list . "-autoscaler") | nindent 2 }}
spec:
  selector:
    matchLabels: {{- toYaml $selector | nindent 6 }}
  template:
    metadata:
      labels: {{- toYaml $selector | nindent 8 }}
      annotations:
        # It reads its certificate only as it starts.
        {{- if eq .Values.tls.source "helm" }}
        checksum/tls: {{ include "hotnode.certificates" . | sha256sum | quote }}
        {{- else }}
        checksum/tls: {{ .Values.tls.source }}
        {{- end }}
    spec:
      serviceAccountName: {{ $name }}
      {{- include "hotnode.pod" . | nindent 6 }}
      containers:
        - name: cluster-autoscaler
          image: {{ printf "%s:%s" $image.repository ($image.tag | default $release) | quote }}
          imagePullPolicy: {{ $image.pullPolicy }}
          command: [/cluster-autoscaler]
          args:
            - --namespace={{ .Release.Namespace }}
            # It sends no pings, so only a restart takes it from a leader whose node has died.
            - --max-failing-time=5m
            # From here, what `hotnode check` prints.
            - --cloud-provider=externalgrpc
            - --cloud-config=/etc/autoscaler/config/cloud-config.yaml
            {{- if ge (int $uses.longestJoin) 900 }}
            - --max-node-provision-time={{ divf $uses.longestJoin 60 | ceil | add 5 }}m
            {{- end }}
            {{- if $uses.minSize }}
            - --enforce-node-group-min-size
            {{- end }}
            {{- with $uses.sleepers }}
            - --ok-total-unready-count={{ add . 3 }}
            {{- end }}
            {{- range $uses.startupTaints }}
            - {{ print "--startup-taint=" . | quote }}
            {{- end }}
            {{- if $uses.balloon }}
            - --ignore-daemonsets-utilization
            {{- end }}
            {{- if $uses.hostLabel }}
            - --balancing-ignore-label=hotnode/host
            {{- end }}
            {{- range .Values.autoscaler.extraArgs }}
            - {{ quote . }}
            {{- end }}
          ports:
            - {name: metrics, containerPort: 8085}
          livenessProbe:
            httpGet: {path: /health-check, port: metrics}
            timeoutSeconds: 5
          resources: {{- toYaml .Values.autoscaler.resources | nindent 12 }}
          securityContext: {{- include "hotnode.containerSecurity" . | nindent 12 }}
          volumeMounts:
            - {name: cloud-config, mountPath: /etc/autoscaler/config}
            - {name: tls, mountPath: /etc/autoscaler/tls}
      volumes:
        - {name: cloud-config, configMap: {name: {{ $name }}}}
        - {name: tls, secret: {secretName: {{ $name }}-tls, defaultMode: 288}}  # 0440
{{- end }}
