{{- $name := include "hotnode.name" . -}}
{{- $repository := required "image.repository is not set: build the Dockerfile, push the image, and name it there" .Values.image.repository -}}
{{- if contains ":" (base $repository) }}{{ fail "image.repository has a tag: give that as image.tag" }}{{ end -}}
apiVersion: apps/v1
kind: Deployment
metadata: {{- include "hotnode.metadata" (list . "") | nindent 2 }}
spec:
  replicas: {{ .Values.replicas }}
  # The leader stops only once a new pod stands by.
  strategy:
    rollingUpdate: {maxUnavailable: 0, maxSurge: 1}
  selector:
    matchLabels: {{- include "hotnode.selector" . | nindent 6 }}
  template:
    metadata:
      labels: {{- merge (include "hotnode.labels" . | fromYaml) .Values.podLabels | toYaml | nindent 8 }}
      {{- /* A new config gets new pods, so that `helm upgrade --wait` fails on a bad one. */}}
      {{- $checksum := list (include "hotnode.config" .) .Values.configFiles | toJson | sha256sum }}
      annotations: {{- merge (dict "checksum/config" $checksum) .Values.podAnnotations | toYaml | nindent 8 }}
    spec:
      serviceAccountName: {{ $name }}
      {{- include "hotnode.pod" . | nindent 6 }}
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {{- include "hotnode.selector" . | nindent 14 }}
          matchLabelKeys: [pod-template-hash]
      containers:
        - name: hotnode
          image: {{ printf "%s:%s" $repository (.Values.image.tag | default .Chart.AppVersion) | quote }}
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          args: [serve, --config, /etc/hotnode/config/hotnode.yaml, --log-format, json, --log-level, {{ .Values.logLevel }}]
          env:
            # Has the leader label its pod, for the Service.
            - {name: HOTNODE_POD_NAME, valueFrom: {fieldRef: {fieldPath: metadata.name}}}
            {{- range .Values.extraEnv }}
            - {{ toJson . }}
            {{- end }}
          ports:
            - {name: grpc, containerPort: 8086}
            - {name: metrics, containerPort: 9086}
          {{- range $probe, $defaults := include "hotnode.probes" . | fromYaml }}
          {{ $probe }}: {{- mergeOverwrite $defaults $.Values.probes | toYaml | nindent 12 }}
          {{- end }}
          resources: {{- toYaml .Values.resources | nindent 12 }}
          securityContext: {{- include "hotnode.containerSecurity" . | nindent 12 }}
          terminationMessagePolicy: FallbackToLogsOnError
          volumeMounts:
            - {name: config, mountPath: /etc/hotnode/config}
            - {name: tls, mountPath: /etc/hotnode/tls}
            {{- if .Values.libvirt.tlsSecret }}
            - {name: libvirt-tls, mountPath: /etc/hotnode/libvirt-tls}
            {{- end }}
            {{- if .Values.libvirt.sshSecret }}
            - {name: libvirt-ssh, mountPath: /etc/hotnode/libvirt-ssh}
            - {name: known-hosts, mountPath: /etc/ssh}
            {{- end }}
            {{- range .Values.extraVolumeMounts }}
            - {{ toJson . }}
            {{- end }}
      volumes:
        - {name: config, configMap: {name: {{ $name }}}}
        - {name: tls, secret: {secretName: {{ $name }}-server-tls, defaultMode: 288}}  # 0440
        {{- with .Values.libvirt.tlsSecret }}
        - {name: libvirt-tls, secret: {secretName: {{ quote . }}, defaultMode: 288}}
        {{- end }}
        {{- with .Values.libvirt.sshSecret }}
        - {name: libvirt-ssh, secret: {secretName: {{ quote . }}, defaultMode: 288}}
        # Not a subPath, which would never show the key of a host that is added later.
        - name: known-hosts
          secret: {secretName: {{ quote . }}, items: [{key: known_hosts, path: ssh_known_hosts}]}
        {{- end }}
        {{- range .Values.extraVolumes }}
        - {{ toJson . }}
        {{- end }}
---
apiVersion: v1
kind: Service
metadata: {{- include "hotnode.metadata" (list . "") | nindent 2 }}
spec:
  selector:
    {{- include "hotnode.selector" . | nindent 4 }}
    hotnode/leader: "true"
  ports:
    - {name: grpc, port: 8086, targetPort: grpc}
    - {name: metrics, port: 9086, targetPort: metrics}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {{- include "hotnode.metadata" (list . "") | nindent 2 }}
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {{- include "hotnode.selector" . | nindent 6 }}

{{- define "hotnode.probes" -}}
startupProbe:
  httpGet: {path: /healthz, port: metrics}
  periodSeconds: 2
  failureThreshold: 60
livenessProbe:
  httpGet: {path: /healthz, port: metrics}
  timeoutSeconds: 5
readinessProbe:
  httpGet: {path: "/readyz?standbyok", port: metrics}
  periodSeconds: 2
  timeoutSeconds: 2
{{- end }}
