# A Prometheus rule file, and the spec of the chart's PrometheusRule.
# Put the address of your copy of the manual before each runbook_url.
groups:
  - name: hotnode
    rules:
      - alert: HotnodeDown
        # A standby has no metrics, so this also fires when no replica holds the Lease.
        expr: absent(hotnode_config_rejected)
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "No hotnode is serving, so the cluster cannot scale."
          runbook_url: "docs/alerts.md#hotnodedown"
      - alert: HotnodeAutoscalerSilent
        expr: (sum(rate(hotnode_calls_total{method="Refresh"}[5m])) or vector(0)) == 0
        for: 10m
        labels: {severity: critical}
        annotations:
          summary: "The autoscaler does not call. Has its certificate expired?"
          runbook_url: "docs/alerts.md#hotnodeautoscalersilent"
      - alert: HotnodeKubernetesUnreachable
        expr: hotnode_kubernetes_up == 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "hotnode cannot watch Nodes and Pods."
          runbook_url: "docs/alerts.md#hotnodekubernetesunreachable"
      - alert: HotnodeHostSilent
        expr: hotnode_host_up == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.backend }}/{{ $labels.host }} does not answer."
          runbook_url: "docs/alerts.md#hotnodehostsilent"
      - alert: HotnodeLaunchesFailing
        expr: sum by (group) (increase(hotnode_events_total{reason="LaunchFailed"}[30m])) > 2
        labels: {severity: warning}
        annotations:
          summary: "Launches fail in {{ $labels.group }}. See hotnode status."
          runbook_url: "docs/alerts.md#hotnodelaunchesfailing"
      - alert: HotnodeResizesFailing
        expr: sum by (group) (increase(hotnode_events_total{reason="ResizeFailed"}[30m])) > 2
        labels: {severity: warning}
        annotations:
          summary: "Resizes fail in {{ $labels.group }}. See hotnode status."
          runbook_url: "docs/alerts.md#hotnoderesizesfailing"
      - alert: HotnodeMachinesStuck
        expr: hotnode_slots{state=~"pending|creating|starting|settling|stopped|missing|draining|deleting|failed"} > 0
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.group }} has had {{ $labels.state }} machines for 30 min."
          runbook_url: "docs/alerts.md#hotnodemachinesstuck"
      - alert: HotnodeNodesUnhealthy
        expr: hotnode_unhealthy > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.group }} has had unhealthy nodes for 15 min."
          runbook_url: "docs/alerts.md#hotnodenodesunhealthy"
      - alert: HotnodeRepairBraked
        expr: hotnode_repair_braked == 1
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "Too much of {{ $labels.group }} looks broken to be repaired."
          runbook_url: "docs/alerts.md#hotnoderepairbraked"
      - alert: HotnodeReplacementsFailing
        expr: sum by (group) (increase(hotnode_events_total{reason="ReplacementFailed"}[1h])) > 2
        labels: {severity: warning}
        annotations:
          summary: "Replacements fail in {{ $labels.group }}. See hotnode status."
          runbook_url: "docs/alerts.md#hotnodereplacementsfailing"
      - alert: HotnodeGroupAtMaxSize
        expr: sum by (group) (hotnode_slots{state!~"settling|standby"}) >= max by (group) (hotnode_group_max_size > 0)
        for: 30m
        labels: {severity: info}
        annotations:
          summary: "{{ $labels.group }} is at its maxSize."
          runbook_url: "docs/alerts.md#hotnodegroupatmaxsize"
      - alert: HotnodeHostsFull
        expr: max by (backend) (hotnode_host_free_memory_bytes) < 4 * 2^30
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "No host of {{ $labels.backend }} has 4Gi left to give."
          runbook_url: "docs/alerts.md#hotnodehostsfull"
      - alert: HotnodeConfigRejected
        expr: hotnode_config_rejected == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "The config file is not in force. hotnode status says why."
          runbook_url: "docs/alerts.md#hotnodeconfigrejected"
      - alert: HotnodeStalled
        expr: hotnode_stalled > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Some of hotnode's work cannot go on. hotnode status says why."
          runbook_url: "docs/alerts.md#hotnodestalled"
      - alert: HotnodeLeftPaused
        expr: hotnode_paused == 1
        for: 4h
        labels: {severity: warning}
        annotations:
          summary: "The pause of {{ $labels.scope }} has lasted four hours."
          runbook_url: "docs/alerts.md#hotnodeleftpaused"
