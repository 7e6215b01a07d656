# docs/deploying.md explains these.

# Required: hotnode's config, as a map or as text (--set-file config=hotnode.yaml).
# The chart adds listen, tls, metrics and kubernetes, and grants the rights that the groups need.
config:
# Files that the config names, such as user-data: {NAME: TEXT}. They are put beside it.
configFiles: {}

image:
  # Required: where you pushed the image of the Dockerfile.
  repository: ""
  # By default, the chart's appVersion.
  tag: ""
  pullPolicy: IfNotPresent
imagePullSecrets: []

tls:
  # helm: made at the first install, and kept. cert-manager: for Argo CD and `helm template`.
  # existing: you make the three Secrets.
  source: helm

# The names of Secrets that you make.
libvirt:
  # key and known_hosts. Hosts' URIs need ?no_tty=1&keyfile=/etc/hotnode/libvirt-ssh/key
  sshSecret: ""
  # cacert.pem, clientcert.pem and clientkey.pem. URIs need ?pkipath=/etc/hotnode/libvirt-tls
  tlsSecret: ""

replicas: 2
logLevel: info
resources:
  requests: {cpu: 100m, memory: 256Mi}
serviceAccount:
  # Such as eks.amazonaws.com/role-arn.
  annotations: {}
podAnnotations: {}
podLabels: {}
extraEnv: []
extraVolumes: []
extraVolumeMounts: []
# Its fields replace those of the same name in every probe: {timeoutSeconds: 10}
probes: {}

# These four apply to the autoscaler too.
priorityClassName: system-cluster-critical
nodeSelector: {}
tolerations:
  - {key: node-role.kubernetes.io/control-plane, effect: NoSchedule}
affinity:
  nodeAffinity:
    # Never on a node that hotnode may drain, resize or delete.
    requiredDuringSchedulingIgnoredDuringExecution:
      nodeSelectorTerms:
        - matchExpressions: [{key: hotnode/group, operator: DoesNotExist}]

autoscaler:
  enabled: false
  image:
    repository: registry.k8s.io/autoscaling/cluster-autoscaler
    # By default, the first release for the cluster's minor version.
    tag: ""
    pullPolicy: IfNotPresent
  # Added to the flags that the config calls for: [--expander=least-waste]
  extraArgs: []
  resources:
    requests: {cpu: 100m, memory: 300Mi}

monitoring:
  # These two need the Prometheus operator.
  serviceMonitor: false
  prometheusRule: false
  # A ConfigMap with the label that Grafana's sidecar looks for.
  dashboard: false
  # For all three, where your Prometheus selects by label.
  labels: {}
  # Where your people read docs/alerts.md. The alerts link to its sections.
  runbookUrl: docs/alerts.md
