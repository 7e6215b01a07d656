{{/*
The text of hotnode.yaml. The chart's keys are appended to the user's text, which is not rewritten:
Helm would turn the label value 1.10 into 1.1, and so make every machine outdated.
*/}}
{{- define "hotnode.config" -}}
{{- $text := required "config is not set: add --set-file config=hotnode.yaml" (.Values.config | default "") -}}
{{- if not (kindIs "string" $text) }}{{ $text = toYaml $text | printf "%s\n" }}{{ end -}}
{{- $given := fromYaml (default "" $text) -}}
{{- if $given.Error }}{{ fail (print "config is not a map in YAML (for a file, use --set-file): " $given.Error) }}{{ end -}}
{{- range list "cluster" "backends" "groups" -}}
  {{- if not (hasKey $given .) }}{{ fail (printf "config has no %s" .) }}{{ end -}}
{{- end -}}
{{- include "hotnode.checkConfig" (list $ $given) -}}
{{- $fixed := include "hotnode.fixedKeys" . | fromYaml -}}
{{- $added := dict -}}
{{- range $key, $value := merge (dict "apiVersion" "hotnode/v1" "admin" (dict "clients" (list "operator"))) $fixed -}}
  {{- if not (hasKey $given $key) -}}
    {{- $_ := set $added $key $value -}}
  {{- else if and (hasKey $fixed $key) (not (deepEqual $value (get $given $key))) -}}
    {{- fail (printf "remove %s from config: the chart sets it to %s" $key (toJson $value)) -}}
  {{- end -}}
{{- end -}}
{{- if $added -}}
  {{- $text = printf "%s\n%s\n" (default "" $text | trimSuffix "\n") (toYaml $added) -}}
  {{- if not (hasKey (fromYaml $text) (keys $added | first)) -}}
    {{- fail "the chart cannot add its keys to config: give one YAML document, with each top-level key at the start of a line" -}}
  {{- end -}}
{{- end -}}
{{- $text -}}
{{- end }}

{{/* What would break these templates, or works outside a pod only. Takes the root and the config. */}}
{{- define "hotnode.checkConfig" -}}
{{- $values := (first .).Values -}}
{{- range $name, $group := (last .).groups -}}
  {{- if not (kindIs "map" $group) }}{{ fail (printf "config: groups.%s needs keys and values" $name) }}{{ end -}}
  {{- range $key := list "bootstrap" "resize" "numa" "standby" -}}
    {{- if and (get $group $key) (not (kindIs "map" (get $group $key))) -}}
      {{- fail (printf "config: groups.%s.%s needs keys and values" $name $key) -}}
    {{- end -}}
  {{- end -}}
{{- end -}}
{{- /* With mounts of your own, the key may be anywhere. */ -}}
{{- $backends := empty $values.extraVolumeMounts | ternary (toJson (last .).backends) "" -}}
{{- if and (contains "qemu+ssh://" $backends) (not $values.libvirt.sshSecret) -}}
  {{- fail "config has a qemu+ssh:// host: set libvirt.sshSecret" -}}
{{- end -}}
{{- range regexFindAll "keyfile=/[\\w./-]*" $backends -1 -}}
  {{- if not (hasPrefix "keyfile=/etc/hotnode/" .) -}}
    {{- fail (printf "config has %s, which no pod has: write keyfile=/etc/hotnode/libvirt-ssh/key" .) -}}
  {{- end -}}
{{- end -}}
{{- end }}

{{- define "hotnode.fixedKeys" -}}
listen: 0.0.0.0:8086
metrics: {listen: "0.0.0.0:9086"}
kubernetes: {leaderElection: true}
tls:
  cert: /etc/hotnode/tls/tls.crt
  key: /etc/hotnode/tls/tls.key
  clientCA: /etc/hotnode/tls/ca.crt
{{- end }}

{{/* What the config uses, as YAML. Rights and the autoscaler's flags follow from it. */}}
{{- define "hotnode.uses" -}}
{{- $config := include "hotnode.config" . | fromYaml -}}
{{- $uses := dict "cluster" $config.cluster "startupTaints" ($config.growth).startupTaints -}}
{{- $cas := dict -}}
{{- $_ := set $uses "caConfigMaps" $cas -}}
{{- $sleepers := 0 -}}
{{- $longestJoin := 0 -}}
{{- range $config.groups -}}
  {{- if (.bootstrap).type }}{{ $_ := set $uses "kubeadm" true }}{{ end -}}
  {{- with (.bootstrap).type }}{{ $_ := set $cas (eq . "kubeadm" | ternary "cluster-info" "kube-root-ca.crt") true }}{{ end -}}
  {{- if (.resize).auto }}{{ $_ := set $uses "growth" true }}{{ end -}}
  {{- if eq (toString (.resize).mode) "balloon" }}{{ $_ := set $uses "balloon" true }}{{ end -}}
  {{- if (.numa).publishTopology }}{{ $_ := set $uses "topology" true }}{{ end -}}
  {{- if .hostLabel }}{{ $_ := set $uses "hostLabel" true }}{{ end -}}
  {{- if int .minSize }}{{ $_ := set $uses "minSize" true }}{{ end -}}
  {{- $most := int (.standby).count -}}
  {{- range .schedules -}}
    {{- if int .minSize }}{{ $_ := set $uses "minSize" true }}{{ end -}}
    {{- $most = max $most .standby -}}
  {{- end -}}
  {{- $sleepers = add $sleepers $most -}}
  {{- /* A date is the only thing that Helm can add a duration to. */ -}}
  {{- $epoch := toDate "2006-01-02Z07:00" "1970-01-01Z" -}}
  {{- $longestJoin = dateModify (toString .joinTimeout) $epoch | unixEpoch | max $longestJoin -}}
{{- end -}}
{{- merge $uses (dict "sleepers" $sleepers "longestJoin" $longestJoin) | toYaml -}}
{{- end }}
