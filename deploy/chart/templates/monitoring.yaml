{{- /* The parentheses allow for `helm upgrade --reuse-values`, which leaves newer values out. */}}
{{- $name := include "svcmirror.name" . }}
{{- if (.Values.podMonitor).enabled }}
---
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata: {{- include "svcmirror.metadata" (dict "root" . "extra" .Values.podMonitor.labels) | nindent 2 }}
spec:
  selector:
    matchLabels: {{- include "svcmirror.labels" . | nindent 6 }}
  podMetricsEndpoints:
    - port: http
      path: /metrics
      {{- with .Values.podMonitor.interval }}
      interval: {{ . }}
      {{- end }}
      relabelings:
        # A job for each shard, or one shard's leader would hide that another has none.
        - action: replace
          sourceLabels: [__meta_kubernetes_pod_label_svcmirror_shard]
          targetLabel: job
          replacement: {{ $name }}/$1
{{- end }}

{{- if (.Values.prometheusRule).enabled }}
{{- $file := .Files.Get "files/alerts.yaml" | fromYaml }}
{{- if (.Values.podMonitor).enabled }}
{{- /* The jobs are known, so these rules need not also fire for other releases. */}}
{{- $scoped := printf "${0}{namespace=%q,job=~\"%s/[0-9]+\"}" .Release.Namespace $name }}
{{- range $file.groups }}
{{- range .rules }}
{{- $_ := set . "expr" (regexReplaceAll "svcmirror_\\w+" .expr $scoped) }}
{{- end }}
{{- end }}
{{- end }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata: {{- include "svcmirror.metadata" (dict "root" . "extra" .Values.prometheusRule.labels) | nindent 2 }}
spec: {{- toYaml $file | nindent 2 }}
{{- end }}

{{- if (.Values.dashboard).enabled }}
{{- $labels := .Values.dashboard.labels | default (dict "grafana_dashboard" "1") }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "svcmirror.metadata" (dict "root" . "suffix" "-dashboard" "extra" $labels) | nindent 2 }}
  {{- with .Values.dashboard.annotations }}
  annotations: {{- toYaml . | nindent 4 }}
  {{- end }}
data:
  svcmirror.json: {{ .Files.Get "files/dashboard.json" | quote }}
{{- end }}
