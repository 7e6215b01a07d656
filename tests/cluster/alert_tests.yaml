# For `promtool test rules`. Samples are a minute apart. A case with no exp_alerts expects none.
rule_files: [../../examples/deploy/alerts.yaml]
tests:
  # The leader goes after ten minutes.
  - interval: 1m
    input_series:
      - {series: 'hotnode_config_rejected', values: 0x9 stale}
    alert_rule_test:
      - {alertname: HotnodeDown, eval_time: 11m}
      - alertname: HotnodeDown
        eval_time: 12m
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations:
              summary: No hotnode is serving, so the cluster cannot scale.
              runbook_url: docs/alerts.md#hotnodedown
  # Operators go on calling after the autoscaler has stopped.
  - interval: 1m
    input_series:
      - {series: 'hotnode_calls_total{method="Refresh", code="OK"}', values: 0+6x10 60x30}
      - {series: 'hotnode_calls_total{method="Status", code="OK"}', values: 0+1x40}
    alert_rule_test:
      - {alertname: HotnodeAutoscalerSilent, eval_time: 20m}
      - alertname: HotnodeAutoscalerSilent
        eval_time: 30m
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations:
              summary: The autoscaler does not call. Has its certificate expired?
              runbook_url: docs/alerts.md#hotnodeautoscalersilent
  # It has never called.
  - interval: 1m
    alert_rule_test:
      - {alertname: HotnodeAutoscalerSilent, eval_time: 9m}
      - alertname: HotnodeAutoscalerSilent
        eval_time: 10m
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations:
              summary: The autoscaler does not call. Has its certificate expired?
              runbook_url: docs/alerts.md#hotnodeautoscalersilent
  # A short outage, and then a long one.
  - interval: 1m
    input_series:
      - {series: 'hotnode_kubernetes_up', values: 1 0x3 1x4 0x10}
    alert_rule_test:
      - {alertname: HotnodeKubernetesUnreachable, eval_time: 4m}
      - alertname: HotnodeKubernetesUnreachable
        eval_time: 15m
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations:
              summary: hotnode cannot watch Nodes and Pods.
              runbook_url: docs/alerts.md#hotnodekubernetesunreachable
  # One of two hosts.
  - interval: 1m
    input_series:
      - {series: 'hotnode_host_up{backend="kvm", host="a"}', values: 0x10}
      - {series: 'hotnode_host_up{backend="kvm", host="b"}', values: 1x10}
    alert_rule_test:
      - {alertname: HotnodeHostSilent, eval_time: 4m}
      - alertname: HotnodeHostSilent
        eval_time: 5m
        exp_alerts:
          - exp_labels: {severity: warning, backend: kvm, host: a}
            exp_annotations:
              summary: kvm/a does not answer.
              runbook_url: docs/alerts.md#hotnodehostsilent
  # Three failures count, and one does not. The alert ends by itself.
  - interval: 1m
    input_series:
      - {series: 'hotnode_events_total{group="a", reason="LaunchFailed"}', values: 0x9 3x200}
      - {series: 'hotnode_events_total{group="b", reason="LaunchFailed"}', values: 0x9 1x200}
      - {series: 'hotnode_events_total{group="b", reason="Joined"}', values: 0+1x200}
    alert_rule_test:
      - {alertname: HotnodeLaunchesFailing, eval_time: 9m}
      - {alertname: HotnodeLaunchesFailing, eval_time: 45m}
      - alertname: HotnodeLaunchesFailing
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: warning, group: a}
            exp_annotations:
              summary: Launches fail in a. See hotnode status.
              runbook_url: docs/alerts.md#hotnodelaunchesfailing
  - interval: 1m
    input_series:
      - {series: 'hotnode_events_total{group="a", reason="ResizeFailed"}', values: 0x9 3x200}
      - {series: 'hotnode_events_total{group="b", reason="ResizeFailed"}', values: 0x9 1x200}
      - {series: 'hotnode_events_total{group="b", reason="Joined"}', values: 0+1x200}
    alert_rule_test:
      - {alertname: HotnodeResizesFailing, eval_time: 9m}
      - {alertname: HotnodeResizesFailing, eval_time: 45m}
      - alertname: HotnodeResizesFailing
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: warning, group: a}
            exp_annotations:
              summary: Resizes fail in a. See hotnode status.
              runbook_url: docs/alerts.md#hotnoderesizesfailing
  - interval: 1m
    input_series:
      - {series: 'hotnode_events_total{group="a", reason="ReplacementFailed"}', values: 0x9 3x200}
      - {series: 'hotnode_events_total{group="b", reason="ReplacementFailed"}', values: 0x9 1x200}
      - {series: 'hotnode_events_total{group="b", reason="Joined"}', values: 0+1x200}
    alert_rule_test:
      - {alertname: HotnodeReplacementsFailing, eval_time: 9m}
      - {alertname: HotnodeReplacementsFailing, eval_time: 75m}
      - alertname: HotnodeReplacementsFailing
        eval_time: 45m
        exp_alerts:
          - exp_labels: {severity: warning, group: a}
            exp_annotations:
              summary: Replacements fail in a. See hotnode status.
              runbook_url: docs/alerts.md#hotnodereplacementsfailing
  # Sleeping and running are no trouble.
  - interval: 1m
    input_series:
      - {series: 'hotnode_slots{group="a", state="draining"}', values: 1x40}
      - {series: 'hotnode_slots{group="a", state="standby"}', values: 1x40}
      - {series: 'hotnode_slots{group="a", state="running"}', values: 5x40}
      - {series: 'hotnode_slots{group="a", state="failed"}', values: 0x40}
    alert_rule_test:
      - {alertname: HotnodeMachinesStuck, eval_time: 29m}
      - alertname: HotnodeMachinesStuck
        eval_time: 30m
        exp_alerts:
          - exp_labels: {severity: warning, group: a, state: draining}
            exp_annotations:
              summary: a has had draining machines for 30 min.
              runbook_url: docs/alerts.md#hotnodemachinesstuck
  - interval: 1m
    input_series:
      - {series: 'hotnode_unhealthy{group="a"}', values: 2x20}
      - {series: 'hotnode_unhealthy{group="b"}', values: 1x9 0x10}
    alert_rule_test:
      - {alertname: HotnodeNodesUnhealthy, eval_time: 14m}
      - alertname: HotnodeNodesUnhealthy
        eval_time: 15m
        exp_alerts:
          - exp_labels: {severity: warning, group: a}
            exp_annotations:
              summary: a has had unhealthy nodes for 15 min.
              runbook_url: docs/alerts.md#hotnodenodesunhealthy
  - interval: 1m
    input_series:
      - {series: 'hotnode_repair_braked{group="a"}', values: 1x10}
      - {series: 'hotnode_repair_braked{group="b"}', values: 0x10}
    alert_rule_test:
      - {alertname: HotnodeRepairBraked, eval_time: 4m}
      - alertname: HotnodeRepairBraked
        eval_time: 5m
        exp_alerts:
          - exp_labels: {severity: critical, group: a}
            exp_annotations:
              summary: Too much of a looks broken to be repaired.
              runbook_url: docs/alerts.md#hotnoderepairbraked
  # Sleepers do not count, nor does a group that is meant to be empty.
  - interval: 1m
    input_series:
      - {series: 'hotnode_slots{group="a", state="running"}', values: 2x40}
      - {series: 'hotnode_slots{group="a", state="joining"}', values: 1x40}
      - {series: 'hotnode_slots{group="b", state="running"}', values: 2x40}
      - {series: 'hotnode_slots{group="b", state="standby"}', values: 1x40}
      - {series: 'hotnode_slots{group="c", state="running"}', values: 0x40}
      - {series: 'hotnode_group_max_size{group="a"}', values: 3x40}
      - {series: 'hotnode_group_max_size{group="b"}', values: 3x40}
      - {series: 'hotnode_group_max_size{group="c"}', values: 0x40}
    alert_rule_test:
      - {alertname: HotnodeGroupAtMaxSize, eval_time: 29m}
      - alertname: HotnodeGroupAtMaxSize
        eval_time: 30m
        exp_alerts:
          - exp_labels: {severity: info, group: a}
            exp_annotations:
              summary: a is at its maxSize.
              runbook_url: docs/alerts.md#hotnodegroupatmaxsize
  # One host with room is enough.
  - interval: 1m
    input_series:
      - {series: 'hotnode_host_free_memory_bytes{backend="full", host="a"}', values: 3e9x40}
      - {series: 'hotnode_host_free_memory_bytes{backend="full", host="b"}', values: 3e9x40}
      - {series: 'hotnode_host_free_memory_bytes{backend="roomy", host="a"}', values: 0x40}
      - {series: 'hotnode_host_free_memory_bytes{backend="roomy", host="b"}', values: 5e9x40}
    alert_rule_test:
      - {alertname: HotnodeHostsFull, eval_time: 29m}
      - alertname: HotnodeHostsFull
        eval_time: 30m
        exp_alerts:
          - exp_labels: {severity: warning, backend: full}
            exp_annotations:
              summary: No host of full has 4Gi left to give.
              runbook_url: docs/alerts.md#hotnodehostsfull
  - interval: 1m
    input_series:
      - {series: 'hotnode_config_rejected', values: 0x9 1x10}
    alert_rule_test:
      - {alertname: HotnodeConfigRejected, eval_time: 14m}
      - alertname: HotnodeConfigRejected
        eval_time: 15m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: The config file is not in force. hotnode status says why.
              runbook_url: docs/alerts.md#hotnodeconfigrejected
  - interval: 1m
    input_series:
      - {series: 'hotnode_stalled', values: 0x9 2x20}
    alert_rule_test:
      - {alertname: HotnodeStalled, eval_time: 19m}
      - alertname: HotnodeStalled
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: Some of hotnode's work cannot go on. hotnode status says why.
              runbook_url: docs/alerts.md#hotnodestalled
  - interval: 1m
    input_series:
      - {series: 'hotnode_paused{scope="everything"}', values: 1x250}
    alert_rule_test:
      - {alertname: HotnodeLeftPaused, eval_time: 3h59m}
      - alertname: HotnodeLeftPaused
        eval_time: 4h
        exp_alerts:
          - exp_labels: {severity: warning, scope: everything}
            exp_annotations:
              summary: The pause of everything has lasted four hours.
              runbook_url: docs/alerts.md#hotnodeleftpaused
