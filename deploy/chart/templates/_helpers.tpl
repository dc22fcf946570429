{{- define "svcmirror.name" -}}
{{- contains "svcmirror" .Release.Name | ternary .Release.Name (printf "%s-svcmirror" .Release.Name) | trunc 58 | trimSuffix "-" -}}
{{- end }}

{{/* Shard 0 has no suffix, so that it stays when the number of shards changes. */}}
{{- define "svcmirror.shardName" -}}
{{ include "svcmirror.name" .root }}{{ if .shard }}-{{ .shard }}{{ end }}
{{- end }}

{{- define "svcmirror.serviceAccount" -}}
{{ .Values.serviceAccount.name | default (include "svcmirror.name" .) }}
{{- end }}

{{- define "svcmirror.installation" -}}
{{ .Values.options.installation | default (.Release.Name | replace "." "-") }}
{{- end }}

{{- define "svcmirror.labels" -}}
app.kubernetes.io/name: svcmirror
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{- define "svcmirror.shardLabels" -}}
{{ include "svcmirror.labels" .root }}
svcmirror/shard: {{ .shard | quote }}
{{- end }}

{{- define "svcmirror.image" -}}
{{- $image := .Values.image -}}
{{ $image.repository }}:{{ $image.tag | default .Chart.AppVersion }}{{ with $image.digest }}@{{ . }}{{ end }}
{{- end }}

{{/* Of two maps, the first with the second's fields in place of its own. Unlike `merge`, it obeys false. */}}
{{- define "svcmirror.override" -}}
{{- $fields := deepCopy (first .) }}
{{- range $field, $value := last . }}
{{- if kindIs "invalid" $value }}{{ $_ := unset $fields $field }}{{ else }}{{ $_ := set $fields $field $value }}{{ end }}
{{- end }}
{{- toYaml $fields }}
{{- end }}

{{/* The metadata of an object that the release has one of. .extra are the user's labels. */}}
{{- define "svcmirror.metadata" -}}
name: {{ include "svcmirror.name" .root }}{{ .suffix }}
namespace: {{ .root.Release.Namespace }}
labels: {{- include "svcmirror.override" (list (include "svcmirror.labels" .root | fromYaml) .extra) | nindent 2 }}
{{- end }}

{{/* Empty unless a to-<registry> option is set. values.schema.json says which ones exist. */}}
{{- define "svcmirror.exports" -}}
{{- range $option, $url := .Values.options }}{{ if and (hasPrefix "to-" $option) $url }}true{{ end }}{{ end -}}
{{- end }}

{{/* The same for from-<registry>. */}}
{{- define "svcmirror.imports" -}}
{{- range $option, $url := .Values.options }}{{ if and (hasPrefix "from-" $option) $url }}true{{ end }}{{ end -}}
{{- end }}

{{/* As variables, so that `kubectl exec POD -- svcmirror explain ...` has the daemon's options. */}}
{{- define "svcmirror.env" -}}
{{- $values := .root.Values }}
{{- $options := deepCopy $values.options }}
{{- range $option, $key := $values.secret.files }}
{{- $_ := required "secret.files needs secret.name" $values.secret.name }}
{{- $_ := set $options $option (printf "/etc/svcmirror/%s" $key) }}
{{- end }}
{{- /* A new Pod has nothing remembered. Only a hint, so these manifests are safe in another cluster. */}}
{{- if not (or $options.owner (index $options "owner-hint")) }}
{{- with lookup "v1" "Namespace" "" "kube-system" }}
{{- $_ := set $options "owner-hint" .metadata.uid }}
{{- end }}
{{- end }}
{{- $_ := set $options "installation" (include "svcmirror.installation" .root) }}
{{- $_ := set $options "lease-namespace" (index $options "lease-namespace" | default .root.Release.Namespace) }}
{{- $_ := set $options "leader-elect" true }}
{{- $_ := set $options "listen" ":8080" }}
{{- if ($values.statusPage).enabled }}
{{- $_ := set $options "admin-listen" (printf "127.0.0.1:%d" (int $values.statusPage.port)) }}
{{- end }}
{{- $_ := set $options "shards" $values.shards }}
{{- $_ := set $options "shard" .shard }}
{{- range $option, $value := $options }}
{{- if not (kindIs "invalid" $value) }}
- name: SVCMIRROR_{{ $option | upper | replace "-" "_" }}
  {{- if kindIs "slice" $value }}
  value: {{ join "," $value | quote }}
  {{- else if kindIs "float64" $value }}
  value: {{ int64 $value | quote }}
  {{- else }}
  value: {{ quote $value }}
  {{- end }}
{{- end }}
{{- end }}
{{- end }}
